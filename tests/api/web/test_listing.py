"""Search and paging, on both databases."""

from dataclasses import replace
from datetime import datetime

import pytest

from attemptlog import Task
from attemptlog.tables.database import open_database, reading
from attemptlog_events.reach import Reach
from attemptlog_projections import listing
from attemptlog_projections.listing import Wanted
from attemptlog_projections.rows import task_of
from attemptlog_projections.search import parse_search
from tests.support.commands import command, retried_then_cleared


def register(stack, tasks, *more):
    stack.send_all([*(command("register", task) for task in tasks), *more])
    stack.http.get("/v1/tasks", params={"fresh": True, "limit": 1}).raise_for_status()


def search(stack, **params):
    return stack.http.get("/ui/tasks", params=params).raise_for_status().json()


def found(stack, q, **params):
    return {task_of(it) for it in search(stack, q=q, **params)["tasks"]}


def test_a_word_starts_any_id_whatever_other_tasks_there_are(stack, dag):
    by_task, by_run = Task(f"other-{dag}", "r", f"{dag}-task"), Task(f"other-{dag}", f"{dag}-run", "t")
    by_dag, odd = Task(f"{dag}_test", "r", dag), Task(f"{dag}%_\ud7ff\U0010ffff", "r", "t")
    register(stack, [by_task, by_run], *retried_then_cleared(by_run))
    meaning = search(stack, q=dag)["meaning"]
    assert found(stack, dag) == {by_task, by_run}

    register(stack, [by_dag, odd])
    assert found(stack, dag) == {by_task, by_run, by_dag, odd}
    assert search(stack, q=dag)["meaning"] == meaning
    assert found(stack, f"{dag}-t") == found(stack, f"{dag}*sk") == found(stack, f"*{dag[3:]}-t*") == {by_task}
    assert found(stack, f"{dag}-r") == found(stack, dag, state="success") == {by_run}
    assert found(stack, f"{dag}%") == found(stack, odd.dag_id) == found(stack, f"{dag}*%_*") == {odd}
    assert [found(stack, it["attempt_id"]) for it in stack.tries(by_run)] == [{by_run}] * 3
    for text in (dag.upper(), f"{dag}*SK", f"{dag}*?", f"{dag}*[a-z]", f"{dag}*\\", "\U0010ffff"):
        assert found(stack, text) == set()


def test_a_path_names_whole_ids_as_the_page_shows_them(stack, dag):
    load, log, later = Task(dag, "run_1", "load"), Task(dag, "run_1", "log"), Task(dag, "run_10", "load")
    slashed, bracketed = Task(dag, "a/b/c", "x"), Task(dag, "r", "shard[3]")
    third, thirtieth, longer = (Task(dag, "r", f"{dag}{end}", at) for end, at in (("", 3), ("", 30), ("s", 3)))
    own = {load, log, later, slashed, bracketed, third, thirtieth, longer}
    neighbour = Task(f"{dag}x", "run_1", "load")
    register(stack, [*own, neighbour])

    expected = {
        "{}/": own,
        "{}/*": own,
        "{}/run_1": {load, log},
        "{} / run_1": {load, log},
        "{}/run_1/": {load, log},
        "{}/run_1*": {load, log, later},
        "{}/run_1/loa": set(),
        "{}/run_1/loa*": {load},
        "{}/load": {load, later},
        "{}/*/load": {load, later},
        "{}/*0/*d": {later},
        "{}*/run_1/load": {load, neighbour},
        "{}*/run_1": {load, log, neighbour},
        "{}/a/b/c": {slashed},
        "{}/a/b/c/x": {slashed},
        "{} [3]": {third},
        "{0} / r / {0}[30]": {thirtieth},
        "{}/r/shard[3]": {bracketed},
    }
    assert {text: found(stack, text.format(dag)) for text in expected} == expected


def test_a_word_never_ends_inside_a_number(stack, dag):
    one, suffixed, ten = (Task("report", f"{dag}_{end}", "load") for end in ("1", "1b", "10"))
    register(stack, [one, suffixed, ten])

    assert found(stack, f"{dag}_1") == {one, suffixed}
    assert found(stack, f"{dag}_1*") == {one, suffixed, ten}


def test_a_date_finds_its_runs(stack, dag):
    runs = ("scheduled__1926-12-24T00:00:00+00:00", "manual__1926-12-24T09:30:00+00:00", "1926-12-24")
    scheduled, manual, plain = (Task(dag, run, "load") for run in runs)
    next_day, own_style = Task(dag, "scheduled__1926-12-25T00:00:00+00:00", "load"), Task(dag, "day-1926-12-24", "load")
    register(stack, [scheduled, manual, plain, next_day, own_style])

    assert found(stack, "1926-12-24") == found(stack, f"{dag}/1926-12-24/load") == {scheduled, manual, plain}
    assert found(stack, "1926-12-24T09") == {manual}
    assert found(stack, "1926-12") == {scheduled, manual, plain, next_day}
    assert found(stack, f"{dag}/*1926-12-24*") == {scheduled, manual, plain, own_style}


def test_the_time_filter_and_the_number_of_matches(stack, dag):
    early, late = Task(dag, "run", "early"), Task(dag, "run", "late")
    register(stack, [early, late])
    changed = stack.bring(late, "skipped")["state_since"]

    assert (found(stack, dag, since=changed), found(stack, dag, until=changed)) == ({late}, {early})
    assert late in found(stack, "", since=changed) - found(stack, "", until=changed)
    page = search(stack, q=dag, limit=1)
    assert (page["matches"], page["uncounted"]) == (2, False)
    assert search(stack, q=dag, cursor=page["next_cursor"])["matches"] == 2
    assert search(stack, since=changed, state="skipped")["matches"] == 1
    page = search(stack, state="null")
    assert page["matches"] == page["counts"]["null"]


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


async def all_pages(stack, wanted):
    async with open_database(stack.settings) as engine, reading(engine) as connection:
        pages = [await listing.list_page(connection, wanted, None, 2)]
        while pages[-1].next:
            pages.append(await listing.list_page(connection, wanted, pages[-1].next, 2))
    return pages, [row.task for page in pages for row in page.tasks]


@pytest.mark.parametrize("text", ["{}", "{}/", "{}-task", "{}-run", "{}/*/{}-task", "{}/*run*"])
async def test_a_search_too_wide_to_sort_is_paged_by_name_and_misses_nothing(stack, dag, text, monkeypatch):
    monkeypatch.setattr(listing, "ROWS_READ", 3)
    tasks = [Task(dag, f"{dag}-run-{number:02}", f"{dag}-task") for number in range(14)]
    skipped = [tasks[index] for index in (0, 1, 2, 13)]
    register(stack, tasks, *(command("mark", task, state="skipped") for task in skipped))

    for states, expected in (([], tasks), (["skipped"], skipped)):
        pages, listed = await all_pages(stack, Wanted(parse_search(text.format(dag, dag)), states))
        assert {(page.by_name, page.matches, page.uncounted) for page in pages} == {(True, 3, True)}
        assert listed == expected


async def test_pages_by_name_go_on_from_one_kind_of_id_to_the_next(stack, dag, monkeypatch):
    monkeypatch.setattr(listing, "ROWS_READ", 3)
    tasks = [Task(dag, "r", "t", 1), Task(dag, "r", dag, 0), *(Task("a", "r", dag, at) for at in range(5))]
    tasks.append(Task("a", dag, "t"))
    register(stack, tasks)

    assert (await all_pages(stack, Wanted(parse_search(dag))))[1] == tasks


async def test_a_wide_search_in_a_short_time_keeps_the_order_by_time(stack, dag, monkeypatch):
    monkeypatch.setattr(listing, "ROWS_READ", 20)
    rare, other = Task(dag, "run", "rare"), Task(f"not-{dag}", "run", "rare")
    register(stack, [Task(dag, "run", "common", index) for index in range(21)])
    since = stack.now()
    register(stack, [rare, other], *(command("mark", task, state="removed") for task in (rare, other)))

    [page], listed = await all_pages(stack, Wanted(parse_search(dag), ["removed"], since))
    assert (listed, page.by_name, page.matches, page.uncounted) == ([rare], False, 1, False)


@pytest.mark.parametrize("limited_by", ["dags", "queues"])
async def test_a_limited_token_pages_through_its_own_tasks(stack, dag, limited_by, monkeypatch):
    tasks, wanted = [Task(dag, "run", "load", index) for index in range(7)], Wanted(reach=Reach(**{limited_by: (dag,)}))
    register(stack, [], *(command("register", task, queue=dag) for task in tasks))
    register(stack, [], command("mark", tasks[4], state="skipped"))
    others = [Task(f"not-{dag}", "run", "load", index) for index in range(8)]
    register(stack, others, command("mark", others[0], state="skipped"))

    pages, listed = await all_pages(stack, wanted)
    assert listed == (await all_pages(stack, Wanted(parse_search(dag))))[1]
    assert (listed[0], set(listed), {page.matches for page in pages}) == (tasks[4], set(tasks), {7})

    since = datetime.fromisoformat(stack.wait_for(tasks[4])["state_since"])
    [page], lately = await all_pages(stack, replace(wanted, states=["skipped"], since=since))
    assert (lately, page.matches) == ([tasks[4]], 1)

    monkeypatch.setattr(listing, "TEAM_SORTED", 6)
    assert (await all_pages(stack, wanted))[1] == listed
    monkeypatch.setattr(listing, "ROWS_READ", 5)
    pages, listed = await all_pages(stack, wanted)
    assert (listed, pages[0].by_name) == (tasks, True)


@pytest.mark.parametrize(
    ("name", "value"),
    [("cursor", "~"), ("cursor", "YS9iL2MvLTE=~soon"), ("q", "a\0"), ("state", "busy"), ("since", "soon")],
)
def test_bad_input_is_named(embedded_stack, name, value):
    response = embedded_stack.http.get("/ui/tasks", params={name: value})

    assert response.status_code in (400, 422)
    assert name in response.text
