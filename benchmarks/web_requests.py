"""Every kind of request that the web page makes, aimed at the awkward places of web_tables.py."""

import itertools
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from typing import Any

from attemptlog.api.web.task_list import cursor_at
from attemptlog.client.views import TaskView
from attemptlog.testing.stack import Stack
from attemptlog_events.reach import EVERYTHING, Reach
from attemptlog_events.task import Task
from attemptlog_projections.listing import Place

_TEAMS = {
    "one small Dag": Reach(("dag_0001",)),
    "a hundred Dags": Reach(("dag_01*",)),
    "the huge old Dag": Reach(("archive",)),
    "a small queue": Reach(queues=("gpu",)),
}


@dataclass(frozen=True)
class Request:
    name: str
    path: str
    query: dict[str, Any] = field(default_factory=dict)
    # The list in its answer, and whether that must have anything in it. None leaves that open.
    rows: str | None = None
    finds: bool | None = True
    reach: Reach = EVERYTHING


def page_requests(stack: Stack, flaky: Task) -> list[Request]:
    old, young = (_latest(stack, q) for q in ("archive/run_500/step_07", "dag_0001/*/step_07"))
    return [*_list(old, young), *_decisions(stack, old, young), *_others(old, flaky)]


def _latest(stack: Stack, q: str) -> TaskView:
    return TaskView.model_validate(stack.http.get("/ui/tasks", params={"q": q}).raise_for_status().json()["tasks"][0])


def _list(old: TaskView, young: TaskView) -> list[Request]:
    day, deep = young.run_id.partition("__")[2][:10], cursor_at(Place(old.task, None))
    long_ago = {"since": old.state_since.isoformat(), "until": (old.state_since + timedelta(hours=1)).isoformat()}
    finding: dict[str, dict[str, Any]] = {
        "latest": {},
        "latest, deep page": {"cursor": cursor_at(Place(old.task, old.state_since))},
        "common state": {"state": "success"},
        "null state": {"state": "null"},
        "rare states": {"state": ["restarting", "up_for_retry"]},
        "an hour long ago": long_ago,
        "since long ago": {"since": long_ago["since"]},
        "one Dag": {"q": "dag_0001"},
        "one Dag as a path": {"q": "dag_0001/*"},
        "one run": {"q": old.run_id},
        "one run as a path": {"q": f"{young.dag_id} / {young.run_id}"},
        "one run of any Dag": {"q": f"*/{young.run_id}"},
        "one task of a Dag": {"q": "dag_0001/*/step_07"},
        "a date": {"q": day},
        "a date of a Dag": {"q": f"dag_0001/{day}"},
        "a date, a rare state": {"q": day, "state": "up_for_retry"},
        "an attempt's UUID": {"q": str(old.attempt_id)},
        "huge Dag": {"q": "archive"},
        "huge Dag, deep page": {"q": "archive", "cursor": deep},
        "huge Dag as a path, deep page": {"q": "archive/", "cursor": deep},
        "huge Dag, an hour": {"q": "archive"} | long_ago,
        "most run ids": {"q": "scheduled"},
        "every task id, a common state": {"q": "step", "state": "success"},
        "a task id of every run": {"q": "step_07"},
        "a text inside ids": {"q": "*ep_0*"},
    }
    fruitless: dict[str, dict[str, Any]] = {
        "unused state": {"state": "removed"},
        "no match": {"q": "nothing"},
        "no match inside ids": {"q": "*nothing*"},
        "a date with no run": {"q": "2020-01-01"},
        "a map index that none has": {"q": "step_07 [3]"},
        "huge Dag, a common state it lacks": {"q": "archive", "state": "failed"},
        "huge Dag, a rare state it lacks": {"q": "archive", "state": "up_for_retry"},
    }
    requests = {
        name: Request(f"list: {name}", "/ui/tasks", query, "tasks", finds=name in finding)
        for name, query in (finding | fruitless).items()
    }
    limited = ["latest", "common state", "null state", "an hour long ago", "a date", "a task id of every run"]
    limited += ["every task id, a common state", "huge Dag, a common state it lacks", "no match inside ids"]
    return [*requests.values(), *_for_each_team([requests[name] for name in limited])]


def _decisions(stack: Stack, old: TaskView, young: TaskView) -> list[Request]:
    def search(name: str, query: dict[str, Any], finds: bool | None = True) -> Request:
        query = query | {"limit": 50, "fresh": False}
        return Request(f"who did what: {name}", "/v1/decisions/search", query, "decisions", finds)

    filters = {"actor": "worker", "type": "start", "dag_id": "archive", "until": young.state_since.isoformat()}
    mixes = [names for size in range(len(filters) + 1) for names in itertools.combinations(filters, size)]
    before_old = {"until": old.state_since.isoformat()}
    cursor = stack.http.get("/v1/decisions/search", params=before_old).raise_for_status().json()["next_cursor"]
    limited = [search("rare actor", {"actor": "bob"}), search("deep page", {"cursor": cursor})]
    limited.append(search("huge Dag, an actor it lacks", {"dag_id": "archive", "actor": "bob"}, finds=False))
    each_mix = [search(" and ".join(names) or "latest", {it: filters[it] for it in names}) for names in mixes]
    return [
        *each_mix,
        *limited,
        search("every filter, deep page", filters | {"cursor": cursor}),
        search("rare type, since long ago", {"type": "clear", "since": old.state_since.isoformat()}),
        search("common actor, a type it lacks", {"actor": "worker", "type": "clear"}, finds=False),
        *_for_each_team([each_mix[0], *limited]),
    ]


def _others(old: TaskView, flaky: Task) -> list[Request]:
    task = asdict(flaky)
    ticked = [Task(old.dag_id, f"run_{number}", old.task_id).key for number in range(50)]
    views = [
        Request("overview", "/ui/overview"),
        Request("workers", "/v1/workers", {"fresh": False}, "workers"),
        Request("locks", "/v1/locks", {"fresh": False}, "locks"),
    ]
    return [
        Request("signing in", "/ui/session"),
        Request("overview: partitions", "/v1/status", rows="partitions"),
        *views,
        *_for_each_team(views),
        Request("who did what: the types", "/ui/decision-types"),
        Request("bulk clear: 50 ticked tasks", "/ui/tasks/named", {"task": ticked}, "tasks"),
        Request("bulk clear: all matching", "/ui/tasks", {"state": "failed", "limit": 250}, "tasks"),
        Request("task: latest tries", "/ui/task", task, "tries"),
        Request("task: first tries", "/ui/task", task | {"try_number": 1}, "tries"),
        Request("task: decisions", "/ui/decisions", task, "decisions"),
        Request("task: decisions of its first try", "/ui/decisions", task | {"try_number": 1}, "decisions"),
        Request("task: end of a 50 MB log", "/v1/logs/earlier", task, "text"),
        Request("task: the log at a match", "/v1/logs", task | {"offset": 25_000_000}, "text"),
        Request("task: middle of a 50 MB log", "/v1/logs/earlier", task | {"before": 25_000_000}, "text"),
        Request("task: search of the log", "/v1/logs/search", task | {"q": "long"}, "lines"),
    ]


def _for_each_team(requests: list[Request]) -> list[Request]:
    return [
        replace(it, name=f"{it.name}; token for {team}", reach=reach, finds=None)
        for team, reach in _TEAMS.items()
        for it in requests
    ]
