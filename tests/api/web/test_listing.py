"""Search and paging, on both databases."""

import pytest

from attemptlog import Task
from attemptlog.tables.database import open_database, reading
from attemptlog_projections import listing
from attemptlog_projections.search import interpret
from tests.support.commands import command, retried_then_cleared


def register(stack, tasks, *more):
    stack.send_all([*(command("register", task) for task in tasks), *more])
    stack.http.get("/v1/tasks", params={"fresh": True, "limit": 1}).raise_for_status()


def search(stack, **params):
    return stack.http.get("/ui/tasks", params=params).raise_for_status().json()


def found(stack, q, **params):
    return {Task(it["dag_id"], it["run_id"], it["task_id"]) for it in search(stack, q=q, **params)["tasks"]}


def test_what_a_search_matches(stack, dag):
    load, log = Task(dag, "r1", "load"), Task(dag, "r1", "log")
    later, slashed = Task(dag, "r10", "load"), Task(dag, "a/b/c", "x")
    by_task, by_run = Task(f"other-{dag}", "r", f"{dag}-task"), Task(f"other-{dag}", f"{dag}-run", "t")
    odd = Task(f"{dag}%_\ud7ff\U0010ffff", "r", "t")
    register(stack, [load, log, later, slashed, by_task, by_run, odd], *retried_then_cleared(load))

    assert found(stack, dag) == {load, log, later, slashed, odd}
    assert search(stack, q=dag)["other_fields"] == ["task_id", "run_id"]
    assert found(stack, dag, field="task_id") == found(stack, f"{dag}-t") == {by_task}
    assert found(stack, dag, field="run_id") == found(stack, f"{dag}-r") == {by_run}
    assert found(stack, f"{dag}/") == {load, log, later, slashed}
    assert found(stack, f"{dag}/r1") == {load, log, later}
    assert found(stack, f"{dag}/r1/") == {load, log}
    assert found(stack, f"{dag}/r1/loa") == found(stack, dag, state="success") == {load}
    assert found(stack, f"{dag}/*/load") == {load, later}
    assert found(stack, f"{dag}/a/b") == found(stack, f"{dag}/a/b/c/x") == {slashed}
    assert found(stack, f"{dag}%") == found(stack, odd.dag_id) == {odd}
    assert [found(stack, it["attempt_id"]) for it in stack.tries(load)] == [{load}] * 3
    assert found(stack, dag.upper()) == found(stack, f"{dag}_") == found(stack, "\U0010ffff") == set()


def test_pages_hold_each_task_once_with_the_latest_change_first(stack, dag):
    tasks = [Task(dag, "run", "load", index) for index in range(12)]
    register(stack, tasks)
    register(stack, [], command("mark", tasks[5], state="skipped"))

    for filters in ({"q": dag}, {"state": ["null", "skipped"]}):
        rows, cursor = [], ""
        while cursor is not None and sum(row["dag_id"] == dag for row in rows) < len(tasks):
            page = search(stack, **filters, cursor=cursor, limit=5)
            rows, cursor = rows + page["tasks"], page["next_cursor"]
        indexes = [row["map_index"] for row in rows if row["dag_id"] == dag]
        assert indexes[0] == 5
        assert sorted(indexes) == list(range(12))


@pytest.mark.parametrize("text", ["{}", "{}/", "{}-task", "{}-run", "{}/*/{}-task"])
async def test_a_search_too_wide_to_sort_is_paged_by_name_and_misses_nothing(stack, dag, text, monkeypatch):
    monkeypatch.setattr(listing, "ROWS_READ", 3)
    tasks = [Task(dag, f"{dag}-run-{number:02}", f"{dag}-task") for number in range(14)]
    skipped = [tasks[index] for index in (0, 1, 2, 13)]
    register(stack, tasks, *(command("mark", task, state="skipped") for task in skipped))

    async with open_database(stack.settings) as engine, reading(engine) as connection:
        match = (await interpret(connection, text.format(dag, dag)))[0]
        for states, expected in (([], tasks), (["skipped"], skipped)):
            pages = [await listing.list_page(connection, match, states, None, 2)]
            while pages[-1].next:
                pages.append(await listing.list_page(connection, match, states, pages[-1].next, 2))
            assert all(page.by_name for page in pages)
            assert [row.task for page in pages for row in page.tasks] == expected


async def test_a_wide_search_in_a_rare_state_keeps_the_order_by_time(stack, dag, monkeypatch):
    rare = Task(dag, "run", "rare")
    others = [command("mark", task, state="removed") for task in (rare, Task(f"not-{dag}", "run", "rare"))]
    register(stack, [rare, Task(f"not-{dag}", "run", "rare")], *others)
    removed = search(stack)["counts"]["removed"]
    register(stack, [Task(dag, "run", "common", index) for index in range(removed + 1)])
    monkeypatch.setattr(listing, "ROWS_READ", removed)

    async with open_database(stack.settings) as engine, reading(engine) as connection:
        page = await listing.list_page(connection, (await interpret(connection, dag))[0], ["removed"], None, 5)
    assert ([row.task for row in page.tasks], page.by_name) == ([rare], False)


@pytest.mark.parametrize(
    ("name", "value"), [("cursor", "~"), ("cursor", "YS9iL2MvLTE=~soon"), ("q", "a\0"), ("state", "busy")]
)
def test_bad_input_is_named(embedded_stack, name, value):
    response = embedded_stack.http.get("/ui/tasks", params={name: value})

    assert response.status_code in (400, 422)
    assert name in response.text
