"""The commands behind the fixtures. They use every command, and leave tasks in the middle of things."""

from attemptlog import Task
from tests.support.commands import OWNER, command, launch, retried_then_cleared, running

DONE = Task("etl", "2026-01-01T00:00:00+00:00", "done")
RESTARTING = Task("etl", 'runs/ünï "q"', "restarting", 3)
DEFERRED = Task("etl", "r1", "deferred")
WAITING = Task("etl", "r1", "waiting")
UNLUCKY = Task("etl", "r1", "unlucky")
IMPORTED = Task("etl", "r1", "imported")
MISPLACED = Task("etl", "r1", "misplaced")
# From format 2 on.
LOCKED = Task("etl", "r1", "locked")
EXTERNAL = Task("etl", "r1", "external")
FORGOTTEN = Task("etl", "r1", "forgotten")
TASKS = (DONE, RESTARTING, DEFERRED, WAITING, UNLUCKY, IMPORTED, MISPLACED, LOCKED, EXTERNAL)

TEN_YEARS = 3650 * 86400
REMEMBERED = command("clear", RESTARTING, command_id="clear-1", actor="test", note="bad input")
LOG_TEXT = "loaded 3 rows\n"
_FIRST = {"try_number": 1}
_THEIRS = [{"id": f"00000000-0000-7000-8000-00000000000{number}", "try_number": number} for number in (1, 3, 4)]
_WORKLOAD = {"heartbeat_timeout": TEN_YEARS, "queue": "airflow", "run": {"workload": "w"}}
ACQUIRE = command(
    "acquire", LOCKED, lock="warehouse", limit=1, attempt_id=_THEIRS[0]["id"].replace("7", "4"), dispatch=1
)

BEFORE_THE_SNAPSHOT = [
    *retried_then_cleared(DONE),
    *running(RESTARTING, heartbeat_timeout=TEN_YEARS),
    REMEMBERED,
    *running(DEFERRED, logical_date="2026-01-01T00:00:00Z"),
    command("put-value", DEFERRED, key="rows", value={"count": 3}, **_FIRST),
    command("put-value", DEFERRED, kind="rendered", key="fields", value=["a"], **_FIRST),
    command("finish", DEFERRED, state="deferred", deferral={"next_method": "go_on"}, **_FIRST),
    command("resume", DEFERRED, event={"round": 1}),
    command("import", IMPORTED, live={"try_number": 3, "state": "success"}, history=[{"try_number": 2}]),
    command(
        "import",
        LOCKED,
        live={"attempt_id": ACQUIRE["attempt_id"], "try_number": 1, "state": "scheduled"},
        policy={"locks": {"warehouse": 1}, "priority": 5, "run_timeout": TEN_YEARS, "heartbeat_timeout": TEN_YEARS},
    ),
    ACQUIRE,
    command("dispatch", EXTERNAL, command_id="w1", external=_THEIRS[0], policy=_WORKLOAD),
    *launch(EXTERNAL)[1:],
    command("dispatch", EXTERNAL, command_id="w2", external=_THEIRS[1], policy=_WORKLOAD),
    *running(FORGOTTEN),
    command("put-value", FORGOTTEN, kind="result", key="result", value=3, **_FIRST),
    command("finish", FORGOTTEN, state="success", **_FIRST),
]
AFTER_THE_SNAPSHOT = [
    *launch(DEFERRED)[1:],
    command("delete-value", DEFERRED, kind="rendered", key="fields", **_FIRST),
    command("finish", DEFERRED, state="awaiting_input", deferral={"next_method": "finish"}, **_FIRST),
    command("import-history", IMPORTED, history=[{"try_number": 1, "state": "failed"}]),
    *running(WAITING, retries=2, retry_delay=60, retry_backoff=2, run={"argv": ["true"]}),
    command("finish", WAITING, state="up_for_reschedule", reschedule_date="2020-01-01T00:00:00Z", **_FIRST),
    *launch(WAITING),
    command("finish", WAITING, state="up_for_retry", retry_delay=TEN_YEARS, error="exit status 1", **_FIRST),
    command("register", UNLUCKY, retries=1, retry_delay=0, infra_retries=2, heartbeat_timeout=0, queue_timeout=0),
    *launch(UNLUCKY)[:2],
    command("queue-timeout", UNLUCKY),
    *launch(UNLUCKY)[1:],
    command("heartbeat-timeout", UNLUCKY),
    command("heartbeat", UNLUCKY, **_FIRST, **OWNER),
    *launch(UNLUCKY, 2),
    command("executor-event", UNLUCKY, try_number=2, state="failed"),
    *launch(UNLUCKY, 3),
    command("orphan", UNLUCKY),
    command("register", UNLUCKY, retries=5),
    command("clear", UNLUCKY),
    command("mark", UNLUCKY, state="skipped"),
    command("clear", UNLUCKY, typo=True),
    command("observe", EXTERNAL, external=_THEIRS[0], state="restarting", action="cleared", by="ada"),
    command("stop", EXTERNAL, **_FIRST),
    command("finish", EXTERNAL, state="server_terminated", **_FIRST, **OWNER),
    command("dispatch", EXTERNAL, command_id="w3", external=_THEIRS[2], policy=_WORKLOAD),
    command("withdraw", EXTERNAL, workload="w3"),
    command("forget", FORGOTTEN, if_state="success"),
]
TO_FORWARD = [command("register", MISPLACED), command("schedule", MISPLACED)]
