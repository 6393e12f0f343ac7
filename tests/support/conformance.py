"""The lifecycle cases, and comparing decisions with what they expect."""

import uuid
from datetime import datetime
from pathlib import Path

import yaml

CASES = yaml.safe_load((Path(__file__).parents[1] / "events/conformance.yaml").read_text())


def case_commands(case):
    task = {"dag_id": "etl", "task_id": "load", **case.get("task", {}), "run_id": uuid.uuid4().hex}
    return [{"task": task, "at": "2026-01-01T00:00:00Z", **step["send"]} for step in case["steps"]]


def assert_conforms(case, decisions):
    """The cases letter attempts in the order in which they appear."""
    letters = {}

    def as_expected(found, expected):
        if not (isinstance(found, dict) and isinstance(expected, dict)):
            return found
        if "attempt_id" in found:
            found = found | {"attempt": letters.setdefault(found["attempt_id"], chr(ord("A") + len(letters)))}
        if found.get("due_at") and expected.get("due_at"):
            same = datetime.fromisoformat(found["due_at"]) == datetime.fromisoformat(expected["due_at"])
            found = found | {"due_at": expected["due_at"] if same else found["due_at"]}
        return {name: as_expected(found[name], value) for name, value in expected.items()}

    for step, decision in zip(case["steps"], decisions, strict=True):
        expected = {"reason": None, "archived": None, "callback": None} | step
        sent = expected.pop("send")
        assert as_expected(decision, expected) == expected, (case["name"], sent)
