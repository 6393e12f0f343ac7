"""What is heard from a worker after each kind of stop evidence."""

import json

import pytest

from attemptlog.cli.audit import audit
from attemptlog.cli.output import Format
from tests.support.commands import OWNER, command, launch, running
from tests.tools.audit.streams import task_in


def of_try_1(kind, **fields):
    return kind, {"try_number": 1, **fields}


BEAT = of_try_1("heartbeat", **OWNER)
SUCCESS = of_try_1("finish", state="success", **OWNER)
RETRY = of_try_1("finish", state="up_for_retry")
ACK = of_try_1("finish", state="server_terminated", **OWNER)
GONE = of_try_1("executor-event", state="failed")
CLEAR = ("clear", {})
VALUE = of_try_1("put-value", key="rows", command_id="value")
DEFER = of_try_1("finish", state="deferred", dispatch=1)
RESUMED = [DEFER, ("resume", {}), ("queue", {}), of_try_1("start", **OWNER)]
ALIVE = {
    "beat after a report": ([SUCCESS, BEAT], "worker_report"),
    "beat after a retry": ([RETRY, BEAT], "worker_report"),
    "value after a report": ([SUCCESS, VALUE], "worker_report"),
    "another outcome": ([RETRY, SUCCESS], "worker_report"),
    "beat after an acknowledgement": ([CLEAR, ACK, BEAT], "supervisor_ack"),
    "report after an executor event": ([GONE, SUCCESS], "executor_event"),
    "beat after a presumption": ([("orphan", {}), BEAT], "presumed"),
    "beat of an earlier dispatch": ([*RESUMED, of_try_1("heartbeat", dispatch=1, **OWNER)], "worker_report"),
}
ROUTINE = {
    "resent report": [SUCCESS, SUCCESS, GONE],
    "resent retry": [RETRY, RETRY, GONE],
    "resent value": [VALUE, SUCCESS, VALUE],
    "resent acknowledgement": [CLEAR, SUCCESS, BEAT, ACK, ACK, GONE],
    "operator link": [SUCCESS, of_try_1("put-value", key="_link_Console")],
    "resumed dispatch": [*RESUMED, RESUMED[-1], DEFER, BEAT, VALUE, CLEAR, BEAT, ACK],
    "another worker": [SUCCESS, of_try_1("heartbeat", hostname="other", pid=2)],
}


def history(name, steps):
    task = task_in(0, name)
    return [*running(task, retries=1), *(command(kind, task, **fields) for kind, fields in steps)]


async def test_signs_are_listed_and_routine_is_not(new_stream, capsys):
    cases = {name: steps for name, (steps, _) in ALIVE.items()} | ROUTINE
    stream = await new_stream().run([it for case in cases.items() for it in history(*case)])
    await audit(stream.settings, output=Format.json)
    report = json.loads(capsys.readouterr().out)
    found = {it["task"]["task_id"]: (it["evidence"], it["signs_of_life"]) for it in report["alive_after_stop"]}
    assert found == {name: (evidence, 1) for name, (_, evidence) in ALIVE.items()}
    assert [it["task"]["task_id"] for it in report["presumed_stops"]] == ["beat after a presumption"]
    for output in (Format.table, Format.csv):
        await audit(stream.settings, output=output)
        printed = capsys.readouterr().out
        assert (printed.count("STILL ALIVE"), "`--logs` checks them" in printed) == (len(ALIVE), True)


@pytest.mark.parametrize(("later", "signs"), [(BEAT, [1]), (RETRY, [])])
async def test_a_stop_that_has_expired_can_still_be_contradicted(new_stream, later, signs):
    task = task_in(0)
    stream = await new_stream(allow_expiry=True).run(history("load", [RETRY]), partitions=[0], snapshot=True)
    await stream.run([*launch(task, 2), command(later[0], task, **later[1])], partitions=[0])
    await stream.trim("decisions", 0, 2)
    assert (await stream.audit()).ok
    assert [it.signs_of_life for it in stream.alive] == signs
