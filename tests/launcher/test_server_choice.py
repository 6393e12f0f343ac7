import asyncpg
import pytest

from attemptlog.testing.servers import kafka_server, postgres_server


def test_the_environment_names_the_servers(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("ATTEMPTLOG_TEST_KAFKA", "kafka.invalid:9092")
    monkeypatch.setenv("ATTEMPTLOG_TEST_POSTGRES", "postgresql://postgres.invalid/tests")
    with kafka_server() as servers, postgres_server() as url:
        assert (servers, url) == ("kafka.invalid:9092", "postgresql://postgres.invalid/tests")


async def test_otherwise_a_server_runs_for_the_length_of_the_block(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("ATTEMPTLOG_TEST_POSTGRES", raising=False)
    with postgres_server() as url:
        connection = await asyncpg.connect(url)
        assert await connection.execute("CREATE DATABASE another") == "CREATE DATABASE"
        await connection.close()
    with pytest.raises(ConnectionError):
        await asyncpg.connect(url)
