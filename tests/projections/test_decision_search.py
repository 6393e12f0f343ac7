import itertools
import uuid
from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import text

from attemptlog import Task
from attemptlog.base.errors import BadInput
from attemptlog.tables.database import open_database
from attemptlog_events.times import EPOCH
from attemptlog_projections.decision_search import DecisionFilter, Place, search_query
from tests.api.access.teams import bearer, mint
from tests.support.commands import command, running
from tests.tools.audit.streams import Stream


def test_every_mix_of_filters_finds_what_was_sent_across_pages(stack):
    dags = [f"dag-{uuid.uuid4().hex}" for _ in range(2)]
    tasks = [Task(dag, f"run-{number}", "load") for dag in dags for number in range(2)]
    sent = stack.send_all([it for task in tasks for it in running(task)])
    sent += [stack.send(command(kind, task)) for task in tasks for kind in ("clear", "schedule")]
    began, middle = min(it.at for it in sent), sent[-4].at
    for actor, kinds, dag, until in itertools.product(
        (None, "test", "nobody"), (None, ["clear", "start"]), (None, dags[0]), (None, middle)
    ):
        filters = {"actor": actor, "type": kinds, "dag_id": dag, "since": began, "until": until, "fresh": True}
        found = [it for it in stack.client.search_decisions(**filters) if it.task in tasks and it.actor == "test"]
        wanted = [
            it
            for it in sent
            if actor != "nobody"
            and it.type in (kinds or [it.type])
            and dag in (None, it.task.dag_id)
            and (until is None or it.at < until)
        ]
        assert sorted(it.to_json() for it in found) == sorted(it.to_json() for it in wanted)
        assert [it.at for it in found] == sorted((it.at for it in found), reverse=True)

    query, paged = {"dag_id": dags[0], "actor": "test", "limit": 5}, []
    while query.get("cursor", "") is not None:
        page = stack.http.get("/v1/decisions/search", params=query).raise_for_status().json()
        paged.append([it["command_id"] for it in page["decisions"]])
        query["cursor"] = page["next_cursor"]
    whole = [it.command_id for it in stack.client.search_decisions(dag_id=dags[0], actor="test")]
    assert paged == [whole[:5], whole[5:10], whole[10:]]
    assert [it.command_id for it in stack.client.search_decisions(2, dag_id=dags[0], actor="test")] == whole[:2]


def test_a_limited_token_pages_through_the_decisions_of_its_own_dags(stack):
    team = f"team-{uuid.uuid4().hex}"
    # These sort before, among and after the keys of the first.
    ours = [Task(f"{team}{end}", "run", "load") for end in ("", "-a", "0", "z")]
    sent = stack.send_all([it for task in (*ours, Task(f"not-{team}", "run", "load")) for it in running(task)])
    headers = bearer(mint(stack, dags=[f"{team}*"]))

    for filters, expected in (({}, sent[:16]), ({"actor": "test", "type": "start"}, sent[3:16:4])):
        query, found = filters | {"limit": 3, "fresh": True}, []
        while query.get("cursor", "") is not None:
            page = stack.http.get("/v1/decisions/search", params=query, headers=headers).raise_for_status().json()
            found, query["cursor"] = found + page["decisions"], page["next_cursor"]
        assert sorted(it["command_id"] for it in found) == sorted(it.command_id for it in expected)


def test_what_was_done_in_airflow_is_found_under_its_user(stack, task):
    # The longest names, which together would not fit an index entry.
    wide = "".join(chr(0x20000 + number * 7919 % 40000) for number in range(512))
    task, user, other = replace(task, dag_id=wide[:480]), wide[::-1], wide[:0:-1] + "x"
    pair = {"id": str(uuid.uuid4()), "try_number": 1}
    observe = command("observe", task, external=pair, state="failed")
    dispatch = command("dispatch", task, external=pair, command_id="workload")
    stack.send_all([dispatch, observe | {"action": "marked", "by": other}, observe | {"action": "cleared", "by": user}])
    for filters in ({"actor": user}, {"actor": user, "dag_id": task.dag_id}, {"type": "clear", "dag_id": task.dag_id}):
        found = stack.http.get("/v1/decisions/search", params=filters | {"fresh": True}).json()["decisions"]
        assert [(it["type"], it["deed"]) for it in found] == [("observe", {"type": "clear", "actor": user})]


@pytest.mark.parametrize(
    "filters", [{"type": "cleared"}, {"cursor": "x"}, {"actr": "bob"}, {"since": EPOCH, "until": EPOCH}]
)
def test_a_bad_filter_is_named(embedded_stack, filters):
    with pytest.raises(BadInput, match=next(iter(filters))):
        embedded_stack.client.request("GET", "/v1/decisions/search", params=filters)


def test_held_includes_what_was_shutting_down(embedded_stack, task):
    stack, marked, done = embedded_stack, replace(task, task_id="marked"), replace(task, task_id="done")
    ends = [command("finish", done, try_number=1, state="success"), command("mark", marked, state="failed")]
    sent = stack.send_all([*running(task), *running(marked), *running(done), *ends, command("clear", task)])
    then = max(it.at for it in sent)
    while stack.send(command("schedule", done)).at <= then:
        pass
    stack.send(command("executor-event", marked, try_number=1, state="failed"))

    def held(**when):
        return [(it.task_id, it.state) for it in stack.client.tasks(run_id=task.run_id, held=True, fresh=True, **when)]

    assert held() == [("load", "restarting")]
    assert held(as_of=then) == [("load", "restarting"), ("marked", "failed")]


async def test_the_audit_covers_the_searched_columns(new_stack, task):
    stream = await Stream(new_stack("embedded", partitions=2)).run([command("register", task, actor="bob")])
    await stream.sql("UPDATE task_decision SET actor = 'alice' WHERE actor = 'bob'")
    assert [(it.field, it.expected, it.found) for it in (await stream.audit()).findings] == [("actor", "bob", "alice")]


# A Dag that is old and large, an actor who sends nearly everything, and one who only clears.
FILL = """
INSERT INTO task_decision (task_key, sequence, log_partition, at, decision, type, actor, dag_id)
SELECT 'task-' || n / 5, n, n % 3, to_timestamp(n), repeat('x', 200),
       CASE WHEN n % 53 = 0 THEN 'clear' ELSE (ARRAY['queue', 'start', 'finish'])[n % 3 + 1] END,
       CASE WHEN n % 53 = 0 THEN 'bob' ELSE 'worker' END, CASE WHEN n < 20000 THEN 'archive' ELSE 'dag-' || n % 20 END
FROM generate_series(1, 40000) AS n
"""


def scans_in(plan):
    if "Relation Name" in plan:
        yield plan
    for below in plan.get("Plans", ()):
        yield from scans_in(below)


async def test_postgres_reads_only_what_a_page_needs_whatever_the_filters(new_stack):
    middle = EPOCH + timedelta(seconds=30_000)
    async with open_database(new_stack("kafka", partitions=1).settings) as engine, engine.begin() as connection:
        await connection.exec_driver_sql(FILL)
        await connection.execute(text("ANALYZE task_decision"))
        for actor, kinds, dag, (since, until, before) in itertools.product(
            (None, "worker", "bob"),
            ((), ("clear",), ("start",)),
            (None, "archive"),
            ((None, None, None), (EPOCH, middle, None), (EPOCH, middle, Place(middle - timedelta(hours=4), 1, 1))),
        ):
            query = search_query(DecisionFilter(actor, kinds, dag, since, until), before, 10).compile(engine)
            values = tuple(query.params[name] for name in query.positiontup)
            [plan] = (await connection.exec_driver_sql(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}", values)).scalar()
            for scan in scans_in(plan["Plan"]):
                assert (scan["Node Type"], "Filter" in scan) == ("Index Scan", False), (actor, kinds, dag, scan)
                assert scan["Actual Rows"] <= 10
