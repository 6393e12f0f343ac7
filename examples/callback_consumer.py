"""Runs the callbacks that a dead worker could not. Usage: callback_consumer.py STATE_FILE

A failure that a worker reports itself requests no callback, so to hear of every failure, see page_on_failure.py.
It finds attemptlog as the command line does, so beside `attemptlog dev` it needs no settings.
"""

import asyncio
import sqlite3
import sys
from contextlib import closing

from attemptlog import Checkpoint, Client, Decision
from attemptlog_events.events import CallbackRequested

SAVE_EVERY = 1000


def act(decision: Decision, request: CallbackRequested) -> None:
    """Run the callback here. A crash before the checkpoint is saved repeats it, so key it by the attempt's id."""
    print(f"{request.callback} callback: {str(decision.task)!r} try {request.try_number}", flush=True)


async def consume(state: sqlite3.Connection) -> None:
    state.execute("CREATE TABLE IF NOT EXISTS checkpoint (part PRIMARY KEY, sequence, hash, position, command)")
    checkpoints = {row[0]: Checkpoint(*row) for row in state.execute("SELECT * FROM checkpoint")}
    async with Client() as client:
        async for decision, at in client.follow(after=checkpoints):
            for event in decision.events:
                if isinstance(event, CallbackRequested):
                    act(decision, event)
            if decision.callback or at.sequence % SAVE_EVERY == 0:
                with state:
                    row = (at.partition, at.sequence, at.hash, at.offset, at.command_offset)
                    state.execute("REPLACE INTO checkpoint VALUES (?, ?, ?, ?, ?)", row)


if __name__ == "__main__":
    with closing(sqlite3.connect(sys.argv[1])) as connection:
        asyncio.run(consume(connection))
