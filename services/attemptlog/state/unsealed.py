"""A store's file from a release that had no seals. Only its form can be checked, so it is the last resort."""

import asyncio
from contextlib import closing

import msgspec

from attemptlog.state.sealed_tables import unchecked_pages
from attemptlog.state.sequencer import Progress
from attemptlog.state.store import DiskStore, Rows, Table, decode_archived, decode_state


def unsealed_progress(store: DiskStore) -> Progress | None:
    """For a store that has nothing `saved`. None if it is simply new."""
    with store.file as connection:
        row = connection.execute("SELECT progress FROM progress").fetchone()
        if row is not None and connection.execute("SELECT 1 FROM seal").fetchone():
            raise store.file.damaged("it has lost its summary")
    try:
        return None if row is None else msgspec.json.decode(row[0], type=Progress)
    except (ValueError, TypeError) as error:
        raise store.file.damaged(f"its progress cannot be read: {error}") from None


async def seal(store: DiskStore, progress: Progress, stream_id: str) -> None:
    with store.file as connection:
        if (verdict := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise store.file.damaged(verdict)
    with store.replacement() as draft, closing(unchecked_pages(store.file)) as pages:
        for table, rows in pages:
            if not _well_formed(table, rows):
                raise store.file.damaged(f"a row of its table {table} contradicts itself")
            draft.load(table, rows)
            await asyncio.sleep(0)
        draft.commit(progress, stream_id)


def _well_formed(table: Table, rows: Rows) -> bool:
    try:
        if table == "task":
            return all(decode_state(state).task.key == key for key, state in rows)
        if table == "archive":
            return all(decode_archived(row[-1]).try_number == row[1] for row in rows)
    except ValueError:
        return False
    return True
