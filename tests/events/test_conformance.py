import json

import pytest

from attemptlog.tools.replay import replay
from tests.support.conformance import CASES, assert_conforms, case_commands


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_offline(case, tmp_path):
    file = tmp_path / "case.jsonl"
    file.write_text("\n".join(map(json.dumps, case_commands(case))))
    assert_conforms(case, [json.loads(decision.to_json()) for _, decision in replay(file)])


def test_live(stack):
    cases = [case for case in CASES if not case.get("timed")]
    lines = [json.dumps(command) for case in cases for command in case_commands(case)]
    published = stack.cli("publish", "-", "--wait", "-o", "jsonl", stdin="\n".join(lines))
    decisions = [json.loads(line) for line in published.stdout.splitlines()]
    assert len(decisions) == len(lines), published.stderr
    for case in cases:
        assert_conforms(case, [decisions.pop(0) for _ in case["steps"]])
