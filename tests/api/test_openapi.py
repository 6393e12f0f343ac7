"""schemathesis against the running API."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import command, retried_then_cleared

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"


@pytest.mark.slow
def test_generated_requests_get_documented_answers_and_stall_nothing(new_stack, task, tmp_path):
    stack = new_stack()
    stack.serve()
    stack.send_all(retried_then_cleared(task))
    ran = subprocess.run(
        [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{stack.url}/openapi.json",
            "--checks",
            CHECKS,
            "--header",
            f"Authorization: Bearer {stack.token}",
            "--max-examples",
            "25",
            "--seed",
            "1",
            "--phases",
            "examples,fuzzing",
            "--suppress-health-check",
            "all",
            "--request-timeout",
            "60",
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stdout[-8000:]
    stack.send(command("clear", task))
    assert stack.http.get("/v1/tasks", params={"fresh": True}).is_success
    assert len(stack.tries(task)) == 4
