"""Queues, priorities, locks and external tasks."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_LIVE = "task_instance"
_FLAGS: dict[str, list[Any]] = {
    "claimable": ["queue", sa.text("priority DESC"), "state_since"],
    "has_workload": ["state_since"],
}


def upgrade() -> None:
    op.add_column(_LIVE, sa.Column("queue", _KEY, nullable=False, server_default="default"))
    op.add_column(_LIVE, sa.Column("priority", sa.Integer, nullable=False, server_default="0"))
    for flag, order in _FLAGS.items():
        op.add_column(_LIVE, sa.Column(flag, sa.Boolean, nullable=False, server_default=sa.false()))
        op.create_index(
            f"{_LIVE}_{flag}", _LIVE, order, postgresql_where=sa.text(flag), sqlite_where=sa.text(f"{flag} = 1")
        )
    op.execute(f"UPDATE {_LIVE} SET claimable = true WHERE runnable AND state = 'scheduled'")

    op.add_column(_LIVE, sa.Column("wanted_locks", sa.Text))
    waits = sa.text("wanted_locks IS NOT NULL")
    op.create_index(f"{_LIVE}_wanted_locks", _LIVE, ["state_since"], postgresql_where=waits, sqlite_where=waits)

    external = sa.text("external_id IS NOT NULL")
    for table in (_LIVE, "task_instance_history"):
        op.add_column(table, sa.Column("external_id", sa.Uuid))
        op.add_column(table, sa.Column("details", sa.Text))
        op.create_index(f"{table}_external", table, ["external_id"], postgresql_where=external, sqlite_where=external)

    columns: dict[str, Any] = {"dag_id": _KEY, "run_id": _KEY, "task_id": _KEY, "map_index": sa.Integer}
    columns |= {"log_partition": sa.SmallInteger, "lock": _KEY, "token": sa.BigInteger, "limit": sa.Integer}
    columns |= {"attempt_id": sa.Uuid, "dispatch": sa.Integer, "taken_at": sa.DateTime(timezone=True)}
    op.create_table(
        "lock_slot",
        *(sa.Column(name, kind, nullable=False, autoincrement=False) for name, kind in columns.items()),
        sa.PrimaryKeyConstraint("lock", "token", name="lock_slot_pkey"),
    )
