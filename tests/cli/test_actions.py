"""Acting on many tasks, submitting and waiting, with the commands called in this process."""

import asyncio
import sys
from contextlib import ExitStack
from dataclasses import replace

import pytest
import typer

from attemptlog import Client
from attemptlog.base.aio import cancel
from attemptlog.cli.operate import clear, mark
from attemptlog.cli.submit import submit
from tests.support.commands import OWNER, command, launch, running
from tests.support.reverse_proxy import ReverseProxy


@pytest.mark.parametrize("action", ["clear", "mark"])
async def test_what_moves_on_while_the_question_is_open_is_left_alone(stack, task, action, monkeypatch, capsys):
    tasks = _, done, marked, round_ = [replace(task, task_id=it) for it in ("still", "done", "marked", "round")]
    stack.send_all([step for it in tasks for step in running(it)])
    meanwhile = [
        command("finish", done, try_number=1, state="success"),
        command("mark", marked, state="skipped"),
        *[command("finish", round_, try_number=1, state="deferred", **OWNER), command("resume", round_)],
        *launch(round_),
    ]
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(typer, "confirm", lambda *_, **__: stack.send_all(meanwhile))

    with pytest.raises(typer.Exit) as ending:
        settings = stack.settings
        await (
            clear(settings, run_id=task.run_id) if action == "clear" else mark(settings, ["failed"], run_id=task.run_id)
        )

    states = [[attempt["state"] for attempt in stack.tries(it)] for it in tasks]
    assert states == [["restarting" if action == "clear" else "failed"], ["success"], ["skipped"], ["running"]]
    said = capsys.readouterr()
    assert ending.value.exit_code == 1 and "the state is success, not running" in said.out
    assert said.err.splitlines() == [
        "matching now: 4 running",
        "3 of 4 tasks had changed since they were listed, and were left alone",
    ]


async def test_a_new_task_is_submitted_with_no_try_and_a_wait_says_nothing_twice(embedded_stack, task, capsys):
    stack, said = embedded_stack, ""
    await submit(stack.settings, str(task), ["/a/job"], queue=task.run_id)
    assert capsys.readouterr().out == f"{task}: submitted\n"
    stack.wait_for(task, "scheduled")

    waiting = asyncio.create_task(submit(stack.settings, str(task), ["/a/job"], queue=task.run_id, wait=True))
    while "take it" not in said and not waiting.done():
        await asyncio.sleep(0.05)
        said += capsys.readouterr().err
    stack.send(command("mark", task, state="success"))
    with pytest.raises(typer.Exit):
        await waiting
    assert (said + capsys.readouterr().err).count("waits to be queued") == 1


def test_a_wait_that_times_out_says_what_the_task_was_waiting_for(embedded_stack, task):
    embedded_stack.send(command("register", task))
    # A machine that is very busy may not even have read the task.
    with pytest.raises(TimeoutError, match=rf"{task} was not seen to finish within 1 s. The (task waits|API had not)"):
        embedded_stack.client.wait(task, timeout=1)


async def test_an_interrupted_action_says_how_far_it_came(embedded_stack, task, monkeypatch, capsys):
    stack, tasks = embedded_stack, [replace(task, map_index=index) for index in range(3)]
    stack.send_all([command("register", it) for it in tasks])
    send_all = Client.send_all

    with ReverseProxy(stack.url) as proxy, ExitStack() as outage:

        async def hanging_afterwards(client, commands):
            decisions = await send_all(client, commands)
            outage.enter_context(proxy.failing("hung"))
            return decisions

        monkeypatch.setattr("attemptlog.cli.operate._AT_ONCE", 1)
        monkeypatch.setattr(Client, "send_all", hanging_afterwards)
        settings = stack.settings.model_copy(update={"url": proxy.url})
        marking = asyncio.create_task(mark(settings, ["skipped"], run_id=task.run_id, yes=True))
        assert await asyncio.to_thread(proxy.holding.wait, 60)
        await cancel([marking])

    said = capsys.readouterr()
    assert said.out.count("skipped") == 1
    assert said.err == "of 3 commands, 1 had been decided, 1 may have arrived, and 1 had not been sent\n"
