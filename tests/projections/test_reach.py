"""A token's limits select the same tasks in SQL as in Python."""

import pytest
from sqlalchemy import select

from attemptlog import Task
from attemptlog.tables.database import open_database, reading
from attemptlog_events.reach import Reach
from attemptlog_projections.reach import within
from attemptlog_projections.tables import TABLES
from tests.support.commands import command

DAGS = ["a_b", "axb", "A_b", "a_b2", "a%b", "a.b", "a\\b", "a b", "a_b\n", "é_b", "b"]
SELECTED = {
    "a_b": ["a_b"],
    "a_*": ["a_b", "a_b2", "a_b\n"],
    "a?b": ["a_b", "axb", "a%b", "a.b", "a\\b", "a b"],
    "*_b": ["a_b", "A_b", "é_b"],
    "*%*": ["a%b"],
    "?.b": ["a.b"],
    "?\\b": ["a\\b"],
    "? b": ["a b"],
    "é*": ["é_b"],
    "*": DAGS,
}


async def test_patterns_and_queues_select_the_same_in_each_table(stack, task):
    stack.send_all([command("register", Task(dag, task.run_id, "t"), queue=f"q{i}") for i, dag in enumerate(DAGS)])
    stack.http.get("/v1/tasks", params={"fresh": True, "limit": 1}).raise_for_status()
    expected = {Reach((pattern,)): dags for pattern, dags in SELECTED.items()}
    for reach, dags in expected.items():
        assert list(filter(reach.has_dag, DAGS)) == dags
    expected |= {Reach(("b", "axb")): ["axb", "b"], Reach(("a*",), ("q1", "q2")): ["axb"]}
    live, decisions = TABLES.live, TABLES.decisions
    of_this_test = {live: live.c.run_id == task.run_id, decisions: decisions.c.task_key.contains(task.run_id)}
    async with open_database(stack.settings) as engine, reading(engine) as connection:
        for table, ours in of_this_test.items():
            for reach, dags in expected.items():
                found = await connection.scalars(select(table.c.dag_id).where(ours, within(reach, table)))
                assert sorted(found) == sorted(dags), (table.name, reach)


@pytest.mark.parametrize(
    ("ours", "theirs", "covered"),
    [
        (Reach(), Reach(("a",), ("q",)), True),
        (Reach(("a*",)), Reach(("ab*", "a?"), ("q",)), True),
        (Reach(("a*",)), Reach(("ab*", "b")), False),
        (Reach(("a?",)), Reach(("a*",)), False),
        (Reach(("a*",)), Reach(), False),
        (Reach((), ("q", "r")), Reach(("a",), ("q",)), True),
        (Reach((), ("q",)), Reach(("a",)), False),
    ],
)
def test_one_reach_covers_another_only_if_it_has_all_its_tasks(ours, theirs, covered):
    assert ours.covers(theirs) is covered
