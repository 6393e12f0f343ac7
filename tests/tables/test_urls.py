"""What people put in ATTEMPTLOG_DATABASE_URL either works or is named as a mistake. Only an outage is an outage."""

import socket

import pytest
from sqlalchemy import make_url
from structlog.testing import capture_logs

from attemptlog import Settings
from attemptlog.api.app import error_response
from attemptlog.base.errors import BadInput, Misconfigured, NotAllowed, Unavailable
from attemptlog.launcher import LocalPostgres, free_port
from attemptlog.tables.database import create_tables, open_database, reading, verify_tables
from tests.tables.servers import certificate


async def ask(url, query="SELECT 1"):
    async with open_database(Settings(database_url=url)) as engine, reading(engine) as connection:
        return (await connection.exec_driver_sql(query)).scalar()


@pytest.mark.parametrize(
    "options",
    [
        "channel_binding=prefer&gssencmode=disable&sslsni=1&sslcompression=0",
        "connect_timeout=30&keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=5",
        "connect_timeout=0&keepalives=0&tcp_user_timeout=0&load_balance_hosts=disable",
        "pgbouncer=true&supa=base-pooler.x",
        "ssl=false&target_session_attrs=read-write&application_name=me@here",
    ],
)
async def test_the_options_that_providers_add(attemptlog_postgres, options):
    assert await ask(f"{attemptlog_postgres}?{options}") == 1


async def test_a_demand_that_cannot_be_checked_is_warned_of(attemptlog_postgres):
    with capture_logs() as logged:
        assert await ask(f"{attemptlog_postgres}?channel_binding=require") == 1
    assert "channel_binding is not enforced" in logged[0]["event"]


@pytest.mark.parametrize("option", ["statement_timeout=7s", "options=-c%20statement_timeout%3D7s"])
async def test_the_servers_own_settings_reach_it(attemptlog_postgres, option):
    assert await ask(f"{attemptlog_postgres}?{option}", "SHOW statement_timeout") == "7s"


@pytest.mark.parametrize(
    "form",
    [
        "postgres://{login}@127.0.0.1:{closed},{host}:{port}/{database}",
        "postgresql://{login}@127.0.0.1:{silent},{host}:{port}/{database}?connect_timeout=3",
        "postgresql://{login}@/{database}?host=127.0.0.1,{host}&port={closed},{port}",
        "postgresql+psycopg2://{login}@/{database}?host=127.0.0.1:{closed}&host={host}:{port}",
        "postgresql://{login}@/{database}?host=/no/such/folder,{host}&port={port}",
    ],
)
async def test_a_host_that_is_down_or_silent_is_passed_over(attemptlog_postgres, form):
    url = make_url(attemptlog_postgres)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        parts = {"login": f"{url.username}:{url.password}", "closed": free_port(), "silent": silent.getsockname()[1]}
        assert await ask(form.format(host=url.host, port=url.port, database=url.database, **parts)) == 1


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("/db?sslmode=requier", "sslmode must be one of"),
        ("/db?ssl=yes", "sslmode must be one of"),
        ("/db?sslmode=verify-full&sslrootcert=/no/such/ca.pem", "cannot read /no/such/ca.pem"),
        ("/db?sslcert=/no/such/cert.pem", "cannot read /no/such/cert.pem"),
        ("/db?sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
        ("/db?gssencmode=require", "not supported"),
        ("/db?connect_timeout=soon", "must be a whole number"),
        ("/db?target_session_attrs=primry", "target_session_attrs"),
        (",127.0.0.1:port/db", "a port that is not valid"),
        ("@127.0.0.1/db", "more than one @"),
    ],
)
async def test_a_mistake_is_named_even_while_the_server_is_down(ending, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        await ask(f"postgresql://me:hunter2@127.0.0.1:{free_port()}{ending}")
    assert "hunter2" not in str(refusal.value)


async def test_a_server_that_is_down_is_an_outage():
    with pytest.raises(Unavailable):
        await ask(f"postgresql://me:pass/wo?rd#@127.0.0.1:{free_port()}/db")


@pytest.mark.parametrize(
    ("change", "kind", "cause"),
    [
        ({"password": "wrong"}, NotAllowed, "password authentication failed"),
        ({"database": "absent"}, Misconfigured, "does not exist"),
        ({"query": {"sslmod": "require"}}, BadInput, 'unrecognized configuration parameter "sslmod"'),
        ({"query": {"lock_timeout": "it's"}}, BadInput, "lock_timeout"),
        ({"query": {"ssl": "require"}}, Misconfigured, "no TLS connection"),
        ({"query": {"sslrootcert": "system"}}, Misconfigured, "no TLS connection"),
    ],
)
async def test_a_mistake_that_only_the_server_sees_is_no_outage(attemptlog_postgres, change, kind, cause):
    with pytest.raises(kind, match=cause) as mistake:
        await ask(make_url(attemptlog_postgres).set(**change).render_as_string(False))
    # A running API that meets it must not blame its caller.
    assert (await error_response(None, mistake.value)).status_code == 503


@pytest.mark.slow
async def test_tls_is_used_and_verified_as_the_url_says(tmp_path, monkeypatch):
    cert, key = certificate(tmp_path / "postgres" / "server")
    stranger, _ = certificate(tmp_path / "other")
    (tmp_path / "junk.pem").write_text("junk")
    encrypted = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    settings = {"ssl": "on", "ssl_cert_file": str(cert), "ssl_key_file": str(key)}
    with LocalPostgres(tmp_path / "postgres", settings=settings) as server:
        url = server.url.replace("127.0.0.1", "localhost")
        for options in ("ssl=require", "ssl=true", f"sslmode=verify-full&sslrootcert={cert}"):
            assert await ask(f"{url}?{options}", encrypted)
        for authority in ("system", stranger, tmp_path / "junk.pem"):
            with pytest.raises(Misconfigured, match="check sslmode and sslrootcert"):
                await ask(f"{url}?sslmode=verify-full&sslrootcert={authority}")
        monkeypatch.setenv("SSL_CERT_FILE", str(cert))
        assert await ask(f"{url}?sslrootcert=system", encrypted)
        with pytest.raises(Misconfigured, match="mismatch"):
            await ask(f"{server.url}?sslrootcert=system")


@pytest.mark.parametrize("start", [0, 4096], ids=["header", "pages"])
async def test_a_damaged_sqlite_file_is_no_outage(tmp_path, start):
    settings, file = Settings(data=tmp_path), tmp_path / "tables.db"
    async with open_database(settings) as engine:
        await create_tables(engine, settings)
    file.write_bytes(file.read_bytes()[:start].ljust(file.stat().st_size, b"x"))
    with pytest.raises(Misconfigured, match=r"SQLite file is damaged.*rebuild"):
        async with open_database(settings) as engine:
            await verify_tables(engine)


async def test_a_sqlite_file_in_no_folder_is_no_outage(tmp_path):
    with pytest.raises(Misconfigured, match="check its path"):
        await ask(f"sqlite:///{tmp_path}/absent/tables.db")
