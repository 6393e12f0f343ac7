"""The real programs that stand around a PostgreSQL: PgBouncer, a standby, and a certificate."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from sqlalchemy import make_url

from attemptlog.launcher import Child, LocalPostgres, free_port
from attemptlog.launcher.ports import is_free
from attemptlog.launcher.postgres_account import unprivileged_prefix
from attemptlog.launcher.postgres_programs import find_postgres


@contextmanager
def pgbouncer(folder, database_url):
    """Yields the URL of a pooler in transaction mode, which gives each transaction another of its sessions."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "this test needs PgBouncer; install the package pgbouncer, as .ci/run does"
    server, port = make_url(database_url), free_port()
    (folder / "users").write_text(f'"{server.username}" "{server.password}"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n{server.database} = host={server.host} port={server.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
        "min_pool_size = 3\nserver_round_robin = 1\n"
    )
    argv = [*unprivileged_prefix(folder, find_postgres()), program, "pgbouncer.ini"]
    with Child(argv, log=folder / "log", cwd=folder, grace=1) as child:
        child.wait_until(lambda: "listening on" in child.log_tail() and not is_free(port))
        yield server.set(host="127.0.0.1", port=port).render_as_string(False)


def standby_of(primary, folder):
    """Not yet started."""
    (folder / "server").mkdir(parents=True)
    shutil.copy(primary.folder / "password", folder)
    copy = [primary.bin_dir / "pg_basebackup", "-d", primary.url, "-D", folder / "server" / "data"]
    subprocess.run([*copy, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"], check=True)
    return LocalPostgres(folder)


def demote(server):
    """As after a failover: it comes back read-only."""
    (server.folder / "server" / "data" / "standby.signal").touch()
    server.restart()


def certificate(folder: Path):
    """Writes a self-signed `cert.pem` for localhost, and its `key.pem`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "key.pem").touch(0o600)
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    (folder / "cert.pem").write_bytes(signed.public_bytes(pem))
    return folder / "cert.pem", folder / "key.pem"
