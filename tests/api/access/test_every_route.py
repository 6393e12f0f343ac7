"""Another team's token gets the same answers, on every route, whether or not a team's tasks exist.

The routes come from the app itself. One that needs a parameter or a body unknown here fails until it is added.
"""

import re
from dataclasses import asdict
from unittest.mock import Mock

import pytest
from fastapi.routing import iter_route_contexts

from attemptlog import Task
from attemptlog.api import app as assembly
from attemptlog.client.dispatches import CLAIM_KEY_HEADER
from attemptlog_events.decoding import COMMAND_TYPES
from tests.api.access.teams import CLAIM_KEY, OWNER, Team, attempt_token, bearer, mint

OURS = Task("sales_daily", "run", "load")
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
WITHOUT_TOKEN = {"/", "/docs", "/openapi.json", "/healthz", "/readyz", "/metrics", "/ui/static"}
# With the team's own token, the walk gets its name from each of these. So it asks the right questions.
TELLING = {
    *(f"/v1/{it}" for it in ("tasks", "tries", "decisions", "decisions/search", "attempts/{attempt_id}", "result")),
    *(f"/v1/{it}" for it in ("logs", "logs/earlier", "logs/search", "logs/download", "locks", "workers", "claimable")),
    *("/v1/dispatches", "/v1/workloads/{workload_id}", "/ui/overview", "/ui/tasks", "/ui/task", "/ui/decisions"),
    *("/ui/tasks/named", "/ui/queues"),
}


@pytest.fixture
def routes(monkeypatch):
    """Each as its method, its path, and whether each query parameter is required."""
    with monkeypatch.context() as unwrapped:
        unwrapped.setattr(assembly, "with_execution_api", lambda app, context: app)
        unwrapped.setattr(assembly, "with_marked_answers", lambda app: app)
        app = assembly.create_app(Mock())

    def parameters(dependant):
        own = {it.alias: it.field_info.is_required() for it in dependant.query_params}
        return own | {name: needed for it in dependant.dependencies for name, needed in parameters(it).items()}

    found = [it for it in iter_route_contexts(app.routes) if it.path not in WITHOUT_TOKEN]
    return [(method, it.path, parameters(it.dependant)) for it in found for method in it.methods]


def execution_routes(stack):
    paths = stack.http.get("/execution/openapi.json", timeout=120).json()["paths"]
    return [(method.upper(), f"/execution{path}", {}) for path, methods in paths.items() for method in methods]


def questions(team, method, path, parameters):
    """What one would ask of a route to find out about the team."""
    task, attempt_id = asdict(team.task), team.attempt_id
    known = task | {"attempt_id": attempt_id, "workload_id": team.workload, "dispatch": 1, "offset": 0}
    known |= {"key": "result", "q": team.name, "task": team.task.key}
    url = path.format(**known)
    least = {name: known[name] for name, needed in parameters.items() if needed}
    more = {
        "q": [team.name, team.task.run_id, team.task.task_id, str(team.task), attempt_id],
        "dag_id": [team.task.dag_id],
        "queue": [team.name, "shared"],
        "as_of": ["2200-01-01T00:00:00Z"],
        "limit": [1],
        "held": [True],
        "state": ["running"],
        "actor": ["test"],
        "external_try": [1],
    }
    queries = [least, *(least | {name: it} for name in parameters if name not in least for it in more.get(name, ()))]
    commands = [{"type": kind, "task": task} for kind in COMMAND_TYPES]
    commands.append({"type": "heartbeat", "attempt_id": attempt_id} | OWNER)
    started = {"state": "running", "unixname": "me", "start_date": "2026-01-01T00:00:00Z"}
    bodies = {
        "/v1/commands": [*commands, [{"type": "clear", "task": asdict(OURS)}, {"type": "clear", "task": task}]],
        "/v1/attempt-tokens": [{"task": task, "attempt_id": attempt_id, "dispatch": 1}],
        "/v1/stops": [{"attempts": [{"attempt_id": attempt_id, "dispatch": 1}], "executor": team.worker}],
        "/v1/heartbeats": [{"heartbeats": [{"token": attempt_id} | OWNER]}],
        "/v1/short-logs": [{"logs": [{"attempt_id": attempt_id, "dispatch": 1, "data": ""}]}],
        "/v1/executors": [{"name": team.worker, "timeout": 0}],
        "/execution/task-instances/{attempt_id}/run": [started | OWNER],
        "/execution/task-instances/{attempt_id}/heartbeat": [OWNER],
        "/execution/task-instances/{attempt_id}/state": [{"state": "failed", "end_date": started["start_date"]}],
    }.get(path, [None if method in ("GET", "HEAD", "DELETE") else "text"])
    return [(url, query, body) for query in queries for body in bodies]


def walk(stack, routes, team, token):
    answers = []
    for method, path, parameters in routes:
        for url, query, body in questions(team, method, path, parameters):
            headers = bearer(token) | {CLAIM_KEY_HEADER: CLAIM_KEY}
            answer = stack.http.request(method, url, params=query, json=body, headers=headers, timeout=120)
            assert answer.status_code != 422 or "limit" in query, f"{method} {path} was not asked well: {answer.text}"
            assert answer.status_code < 500, (method, path, answer.text)
            text = TIME.sub("TIME", answer.text.replace(team.attempt_id, "UUID"))
            answers.append((method, path, answer.status_code, text, answer.headers.get("content-range")))
    return answers


def differences(before, after):
    walks = zip(before, after, strict=True)
    return [(one, other) for pair in walks for one, other in zip(*pair, strict=True) if one != other]


def telling(answers, team):
    return {path for _, path, status, text, _ in answers if status == 200 and team.name in text}


@pytest.fixture
def outsiders(served):
    # It sorts after theirs and is older, so a page that was filtered after its limit would lose it.
    served.bring(OURS, "success", queue="sales")
    return [mint(served, dags=["sales_*", "p?y"]), mint(served, "worker", queues=["sales"])]


@pytest.mark.slow
@pytest.mark.parametrize("which", [0, 1], ids=["by_dag", "by_queue"])
def test_another_teams_token_learns_nothing_and_changes_nothing(served, routes, outsiders, which):
    stack, team, token = served, Team("payroll"), outsiders[which]
    before = walk(stack, routes, team, token)
    team.set_to_work(stack)
    history = list(stack.client.decisions(team.task))
    assert differences([before], [walk(stack, routes, team, token)]) == []

    assert list(stack.client.decisions(team.task)) == history
    assert [it.name for it in stack.client.workers()] == [team.worker]
    assert stack.http.get("/v1/logs/download", params=asdict(team.task)).text == "payroll\n"
    assert stack.http.get(f"/v1/workloads/{team.workload}", headers={CLAIM_KEY_HEADER: CLAIM_KEY}).text == "payroll"


@pytest.mark.slow
def test_the_same_walk_shows_a_team_all_that_is_its_own(served, routes, outsiders):
    stack, team = served, Team("payroll")
    team.set_to_work(stack)
    reads = [it for it in routes if it[0] == "GET" and it[1] in TELLING]
    for own in (mint(stack, dags=["payroll_*"]), mint(stack, "worker", queues=["payroll", "shared"])):
        shown = walk(stack, reads, team, own)
        assert telling(shown, team) == TELLING
        assert not any(OURS.dag_id in text for *_, text, _ in shown)


@pytest.mark.slow
def test_nor_does_an_attempts_token_for_a_task_of_ours_and_a_uuid_of_theirs(served, routes, outsiders):
    stack, team = served, Team("payroll")
    reached = [*execution_routes(stack), *(it for it in routes if it[0] == "PUT" and it[1].startswith("/v1/logs/"))]

    def walks():
        return [walk(stack, reached, team, attempt_token(stack, it, OURS, team.attempt_id)) for it in outsiders]

    before = walks()
    team.set_to_work(stack)
    assert differences(before, walks()) == []

    xcom = f"/execution/xcoms/{team.task}/result"
    for own in (mint(stack, dags=["payroll_*"]), mint(stack, "worker", queues=["payroll"])):
        headers = bearer(attempt_token(stack, own, team.task, team.attempt_id))
        assert stack.http.get(xcom, headers=headers).json()["value"] == "payroll"
        assert stack.http.get(f"{xcom}/slice", headers=headers).json() == ["payroll"]
        assert stack.http.put(f"/v1/logs/{team.attempt_id}/1/0", content="payroll\n", headers=headers).is_success


def test_every_route_needs_a_token_unless_it_is_listed_as_open(embedded_stack, routes):
    for method, path, parameters in routes:
        url, query, body = questions(Team("payroll"), method, path, parameters)[0]
        answer = embedded_stack.http.request(method, url, params=query, json=body, headers=bearer("none"))
        assert answer.status_code == 401, (method, path)
