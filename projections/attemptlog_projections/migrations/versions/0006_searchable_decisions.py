"""Each decision's type, actor and Dag, filled in from the stored decisions, and the indexes that search them."""

from collections.abc import Sequence
from typing import Any

import msgspec
import sqlalchemy as sa
from alembic import op

from attemptlog_projections.columns import KEY_TEXT

revision = "0006"
down_revision = "0005"

_TABLE = "task_decision"
_KEYS = {
    "type": "type",
    "actor": "(type || '/' || actor)",
    "dag": "(type || '/' || dag_id)",
    "dag_actor": "(type || '/' || dag_id || '/' || substr(actor, 1, 100))",
}
_NEXT_ROWS = sa.text(f"""
    SELECT task_key, sequence, decision FROM {_TABLE} WHERE (task_key, sequence) > (:key, :sequence)
    ORDER BY task_key, sequence LIMIT 500
""")
_FILL_ON_SQLITE = f"UPDATE {_TABLE} SET type = ?, actor = ?, dag_id = ? WHERE task_key = ? AND sequence = ?"
_FILL_ON_POSTGRES = f"""
    UPDATE {_TABLE} SET type = new_type, actor = new_actor, dag_id = new_dag
    FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::bigint[])
        AS given (new_type, new_actor, new_dag, key, number)
    WHERE task_key = key AND sequence = number
"""


class _Event(msgspec.Struct):
    event: str
    action: str | None = None
    by: str | None = None


class _Decision(msgspec.Struct):
    type: str | None = None
    actor: str | None = None
    events: list[_Event] = []


def upgrade() -> None:
    for name in ("type", "actor", "dag_id"):
        op.add_column(_TABLE, sa.Column(name, KEY_TEXT))
    connection, after = op.get_bind(), {"key": "", "sequence": -1}
    # Parsed here, because PostgreSQL cannot read JSON that has \u0000 anywhere, as a stored value may.
    while rows := connection.execute(_NEXT_ROWS, after).all():
        _fill(connection, [(*_deed(stored), key.partition("/")[0], key, sequence) for key, sequence, stored in rows])
        after = {"key": rows[-1][0], "sequence": rows[-1][1]}
    for name, key in _KEYS.items():
        op.execute(f"CREATE INDEX {_TABLE}_{name} ON {_TABLE} ({key}, at, log_partition, sequence)")
    if connection.dialect.name == "postgresql":
        op.execute(f"ANALYZE {_TABLE}")


def _deed(stored: str) -> tuple[str | None, str | None]:
    try:
        decision = msgspec.json.decode(stored, type=_Decision)
    except ValueError:
        # A damaged row is for the audit to report, and must not stop an upgrade.
        return None, None
    for event in decision.events:
        if event.event == "ExternalObserved" and event.action:
            return "clear" if event.action == "cleared" else "mark", event.by
    return decision.type, decision.actor


def _fill(connection: sa.Connection, rows: Sequence[tuple[Any, ...]]) -> None:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(_FILL_ON_POSTGRES, [tuple(zip(*rows, strict=True))])
    else:
        connection.exec_driver_sql(_FILL_ON_SQLITE, list(rows))
