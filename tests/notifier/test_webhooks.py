import json
import socket
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from prometheus_client import REGISTRY
from pydantic import SecretStr
from structlog.testing import capture_logs

from attemptlog import Client
from attemptlog.base.errors import BadInput
from attemptlog.base.settings import Settings
from attemptlog.log import open_log
from attemptlog.notifier.trimming import who_is_behind
from attemptlog.notifier.webhooks import configured_webhooks
from tests.notifier.support import Receiver, failing, new_secret, serving, until
from tests.support.commands import retried_then_cleared


def backlog(name):
    return REGISTRY.get_sample_value("attemptlog_webhook_backlog", {"webhook": name, "partition": "0"})


async def test_a_receiver_that_was_down_gets_each_final_failure_and_held_up_no_other(new_stack, adapter, task):
    settings, down = new_stack(adapter, partitions=1).settings, Receiver()
    failures = [replace(task, map_index=index) for index in range(3)]
    expected = list(map(str, failures))
    with Receiver() as up, socket.create_server(("127.0.0.1", 0)) as silent, capture_logs() as logs:
        webhooks = {
            "down": down.webhook(types=["attemptlog.attempt.failed"], dag_ids=["et*"]),
            "up": up.webhook(types=["failed"]),
            "hung": {"url": f"http://127.0.0.1:{silent.getsockname()[1]}", "secret": new_secret(), "timeout": 300},
        }
        async with serving(settings, "writer"), Client(settings=settings) as client:
            async with serving(settings, "notifier", **webhooks):
                await client.send_all([it for failure in failures for it in failing(failure)])
                await client.send_all([*retried_then_cleared(task), *failing(replace(task, dag_id="other"))])
                await until(lambda: len(up.events) == 4 and backlog("up") == 0)
                await until(lambda: backlog("down") == 31 and any(it.get("webhook") == "down" for it in logs))
            # A start without its settings must not cost a webhook its backlog.
            async with serving(settings, "notifier"):
                pass
            down.status = 500
            async with serving(settings, "notifier", **webhooks):
                with down:
                    await until(lambda: down.refused)
                    down.status = 200
                    await until(lambda: backlog("down") == 0)
    assert down.subjects == expected
    assert down.events == up.events[:3]
    assert down.events[0]["data"]["error"] == "boom"
    assert "the answer was 500" in str(logs)
    assert down.secret not in str(logs) and "hidden-path" not in str(logs)


async def test_a_new_webhook_gets_the_past_only_if_it_asks_and_may_still_know_the_previous_secret(new_stack, task):
    settings, later = new_stack("embedded", partitions=1).settings, replace(task, task_id="later")
    with Receiver() as pager, Receiver() as archive:
        webhooks = {
            "pager": pager.webhook(types=["failed"], secret=new_secret(), previous_secret=pager.secret),
            "archive": archive.webhook(types=["failed"], since="beginning"),
        }
        async with serving(settings, "writer"), Client(settings=settings) as client:
            await client.send_all(failing(task))
            async with serving(settings, "notifier", **webhooks):
                await client.send_all(failing(later))
                await until(lambda: str(later) in pager.subjects and str(later) in archive.subjects)
    assert (pager.subjects, archive.subjects) == ([str(later)], [str(task), str(later)])


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"secret": "hidden-but-short"}, "pager.secret: .*whsec_"),
        ({"url": "ftp://127.0.0.1/hidden"}, "pager.url: .*http"),
        ({"types": ["fialed"]}, "pager.types.0: .*'failed'"),
        ({"dag_ids": "etl"}, "pager.dag_ids"),
        ({"typo": "hidden"}, "pager.typo"),
        (None, "Invalid JSON"),
    ],
)
def test_a_bad_setting_is_named_and_not_shown(fields, problem):
    text = '{"hidden' if fields is None else json.dumps({"pager": Receiver().webhook(**fields)})
    with pytest.raises(BadInput, match=f"ATTEMPTLOG_WEBHOOKS: .*{problem}") as raised:
        configured_webhooks(Settings.model_construct(webhooks=SecretStr(text)))
    assert "hidden" not in str(raised.value)


async def test_a_webhook_skips_nothing_in_an_events_topic_that_was_made_anew(new_stack, task):
    stack, receiver = new_stack("embedded", partitions=1), Receiver()
    settings, tasks = stack.settings, [replace(task, map_index=index) for index in range(6)]

    def make_anew():
        with closing(sqlite3.connect(settings.embedded_log, timeout=60)) as file, file:
            file.execute("DELETE FROM record WHERE stream='events'")
            file.execute("UPDATE bounds SET start=0, stop=0 WHERE stream='events'")

    async with serving(settings, "writer"), Client(settings=settings) as client, open_log(settings) as log:

        async def fail(tasks):
            await client.send_all([it for task in tasks for it in failing(task)])

        async def has_published_all():
            return await who_is_behind(log, 0, 30) != ["the notifier"]

        with receiver:
            async with serving(settings, "notifier", pager=receiver.webhook()):
                await fail(tasks[:1])
                await until(lambda: len(receiver.events) == 5)
                make_anew()
                await fail(tasks[1:3])
                await until(lambda: receiver.subjects.count(str(tasks[2])) == 5)
        # Once more while it is stopped. The topic then grows past the webhook's place before the receiver is back.
        make_anew()
        await fail(tasks[3:])
        async with serving(settings, "notifier", pager=receiver.webhook()):
            await until(has_published_all)
        assert await who_is_behind(log, 0, 20) == ["the webhook pager"]
        with receiver:
            async with serving(settings, "notifier", pager=receiver.webhook()):
                await until(lambda: receiver.subjects.count(str(tasks[5])) == 5)
    assert list({event["id"]: event["subject"] for event in receiver.events}.values()) == sorted(map(str, tasks * 5))
