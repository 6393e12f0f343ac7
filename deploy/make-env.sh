#!/bin/sh
# Writes the .env that docker-compose.yml needs, with new random secrets, in the current folder.
set -eu

if [ -e .env ]; then
    echo ".env exists, and is left as it is: the database keeps the password that it was created with." >&2
    exit 1
fi

random_hex() {
    od -An -v -N"$1" -tx1 /dev/urandom | tr -d ' \n'
}

umask 077
cat > .env <<END
POSTGRES_PASSWORD=$(random_hex 24)
ATTEMPTLOG_JWT_SECRET=$(random_hex 48)
END
