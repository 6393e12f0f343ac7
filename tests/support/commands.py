"""Short ways to write commands."""

from dataclasses import asdict

OWNER = {"hostname": "worker-1", "pid": 1}


def command(kind, task, /, **fields):
    return {"type": kind, "task": asdict(task), **fields}


def launch(task, try_number=1):
    """Takes a pending try to running."""
    return [command("schedule", task), command("queue", task), command("start", task, try_number=try_number, **OWNER)]


def running(task, **policy):
    return [command("register", task, **policy), *launch(task)]


def retried_then_cleared(task):
    """Ends with try 3 in success, after a retry and a running clear."""
    return [
        *running(task, retries=1, retry_delay=0),
        command("heartbeat", task, try_number=1, **OWNER),
        command("finish", task, try_number=1, state="up_for_retry"),
        *launch(task, 2),
        command("clear", task),
        command("finish", task, try_number=2, state="server_terminated", **OWNER),
        *launch(task, 3),
        command("finish", task, try_number=3, state="success"),
    ]
