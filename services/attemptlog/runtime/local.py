"""A whole stack on loopback, for `dev` and `demo`."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import SecretStr

from attemptlog.base.errors import AttemptlogError, BadInput, NotAllowed, Unavailable
from attemptlog.base.settings import Settings, as_text, write_env_file
from attemptlog.base.tokens import Tokens
from attemptlog.launcher import LaunchError, LocalKafka, LocalPostgres
from attemptlog.runtime.http import listen
from attemptlog.runtime.projector_apart import ProjectorApart
from attemptlog.runtime.services import ALL_ROLES, initialise, running

_TOKEN_LIFETIME = 365 * 86400
_WRITTEN = ("URL", "TOKEN", "JWT_SECRET", "DATABASE_URL", "KAFKA_BOOTSTRAP_SERVERS")
_READY_SECONDS = 300


@contextmanager
def local_servers(settings: Settings, *, kafka: bool, progress: Callable[[str], None]) -> Iterator[Settings]:
    """Claims the data folder, starts Kafka and PostgreSQL in it if asked, and yields settings that point there."""
    with _claim(settings.data), ExitStack() as servers:
        _refuse_other_kind(settings.data, kafka)
        bootstrap_servers, database_url = None, settings.embedded_database_url
        if kafka:
            broker = LocalKafka(settings.data / "kafka", progress=progress)
            postgres = LocalPostgres(settings.data / "postgres", progress=progress)
            servers.callback(broker.stop)
            servers.callback(postgres.stop)
            try:
                with ThreadPoolExecutor(1) as beside:
                    starting = beside.submit(postgres.start)
                    broker.start()
                    starting.result()
            except LaunchError as error:
                raise Unavailable(str(error)) from None
            bootstrap_servers, database_url = broker.bootstrap_servers, postgres.url
        yield settings.model_copy(
            update={
                "kafka_bootstrap_servers": bootstrap_servers,
                "kafka_security_protocol": "PLAINTEXT",
                "database_url": SecretStr(database_url),
                "jwt_secret": settings.jwt_secret or SecretStr(secrets.token_urlsafe(64)),
            }
        )


@asynccontextmanager
async def local_stack(settings: Settings, port: int) -> AsyncIterator[Settings]:
    """Runs every service, and yields the settings of a client once they are ready."""
    with listen("127.0.0.1", port) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        settings = settings.model_copy(update={"url": url, "token": SecretStr(_operator_token(settings))})
        await initialise(settings)
        # Written before the first answer, so that whoever sees the API up also finds the file.
        _write_env(settings)
        apart = settings.kafka_bootstrap_servers is not None
        roles = [role for role in ALL_ROLES if role != "projector" or not apart]
        async with running(settings, roles, listener) as process:
            if apart:
                process.start_service("projector", ProjectorApart(settings))
            try:
                await asyncio.wait_for(process.ready(), _READY_SECONDS)
            except TimeoutError:
                raise Unavailable(f"the services did not become ready: {await process.problems()}") from None
            yield settings


def _operator_token(settings: Settings) -> str:
    """The last run's token while it is good, so that open pages and shells keep working."""
    tokens = Tokens.from_settings(settings)
    if settings.token is not None:
        try:
            if tokens.verify(settings.token.get_secret_value()).scope == "operator":
                return settings.token.get_secret_value()
        except NotAllowed:
            pass
    return tokens.mint("dev", "operator", _TOKEN_LIFETIME)


def _write_env(settings: Settings) -> None:
    """Keeps any other line's setting, which the user put there."""
    path = settings.data / "env"
    lines = path.read_text(encoding="utf-8-sig").splitlines() if path.exists() else []
    values = dict(line.split("=", 1) for line in lines if "=" in line)
    for name in (*_WRITTEN, *(it.upper() for it in ("prefix", "database_schema") if it in settings.model_fields_set)):
        value = getattr(settings, name.lower())
        values.pop(f"ATTEMPTLOG_{name}", None)
        if value is not None:
            values[f"ATTEMPTLOG_{name}"] = as_text(value)
    write_env_file(settings.data, values)


@contextmanager
def _claim(data: Path) -> Iterator[None]:
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        held = FileLock(data / "dev.lock", timeout=1).acquire()
    except Timeout:
        raise AttemptlogError(f"another `attemptlog dev` is using {data}") from None
    except OSError as error:
        raise BadInput(f"cannot use {data} as the data folder: {error.strerror}") from None
    with held:
        yield


def _refuse_other_kind(data: Path, kafka: bool) -> None:
    """Starting the other kind would look as if every task had vanished."""
    if kafka and (data / "log.db").exists():
        raise BadInput(f"{data} holds an embedded stack; give `dev --kafka` another folder with --data")
    if not kafka and (data / "kafka").exists():
        raise BadInput(f"{data} holds a Kafka stack; add --kafka, or give another folder with --data")
