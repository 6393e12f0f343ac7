import json
import subprocess
import sys

import pytest

from attemptlog.base.redaction import Redactor
from attemptlog.base.settings import Settings
from attemptlog.base.tokens import Tokens

KEY, OLD_KEY = "k" * 64, "o" * 64
TOKEN = Tokens(KEY).mint("ann", "read", 60)
FAILING_SERVICE = """
import logging, warnings
from attemptlog.base.logging import configure_logging
from attemptlog.base.loop import run_until_signalled
from attemptlog.base.settings import Settings

async def main():
    logging.getLogger("library").warning("connecting to %s", "postgresql://ann:hunter2@db/x")
    warnings.warn("deprecated")
    raise RuntimeError("lost postgresql://ann:hunter2@db/x")

configure_logging(Settings.model_construct(), service=True)
run_until_signalled(main())
"""


@pytest.mark.parametrize(
    ("value", "logged"),
    [
        ("postgresql://ann:p@s/s@db:5432/x", "postgresql://ann:***@db:5432/x"),
        ("postgresql://db/x?password=pw&sslmode=require", "postgresql://db/x?password=***&sslmode=require"),
        (f"got {TOKEN} from ann", "got *** from ann"),
        (f"{KEY} or {OLD_KEY}", "*** or ***"),
        ({"login": ["ann", "the (kafka) password"], "port": 1}, {"login": ["ann", "***"], "port": 1}),
        (ValueError(KEY), "***"),
        ("cannot reach http://api:8080/v1", "cannot reach http://api:8080/v1"),
    ],
)
def test_secrets_are_hidden(value, logged):
    settings = Settings(jwt_secret=KEY, jwt_previous_secrets=f"short, {OLD_KEY}", kafka_password="the (kafka) password")
    assert Redactor(settings)(None, "info", {"event": value}) == {"event": logged}


def test_libraries_warnings_and_crashes_are_json_lines_without_secrets():
    result = subprocess.run([sys.executable, "-c", FAILING_SERVICE], capture_output=True, text=True)
    library, warning, crash = map(json.loads, result.stderr.splitlines())
    assert result.returncode == 1
    assert library["event"] == "connecting to postgresql://ann:***@db/x"
    assert "deprecated" in warning["event"]
    assert crash["level"] == "critical"
    assert "RuntimeError: lost" in crash["exception"]
    assert "hunter2" not in result.stderr
