import json
from pathlib import Path

import jsonschema
import msgspec
import pytest

from attemptlog import Task
from attemptlog.api import schemas
from attemptlog_events.records import encode_record
from tests.support.walk import walk

PUBLISHED = Path(__file__).parents[2] / "docs/schemas"


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("commands", schemas.command_schema),
        ("decisions", schemas.decision_schema),
        ("events", schemas.event_schema),
        ("asyncapi", schemas.asyncapi),
    ],
)
def test_the_published_documents_are_current(name, make):
    stale = f"run: attemptlog schema {name} > docs/schemas/{name}.json"
    assert json.loads((PUBLISHED / f"{name}.json").read_text()) == json.loads(json.dumps(make())), stale


def test_real_commands_and_decisions_fit_their_schemas():
    commands = jsonschema.Draft202012Validator(schemas.command_schema())
    decisions = jsonschema.Draft202012Validator(schemas.decision_schema())
    for command, _, _, decision, _ in walk(3, [Task("d", "r", "t")], 120):
        commands.validate(json.loads(msgspec.json.encode(command)))
        decisions.validate(json.loads(encode_record(decision)))
    assert not commands.is_valid(command | {"typo": 1})
    assert not decisions.is_valid({"kind": "decision"})
