"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_TIME = sa.DateTime(timezone=True)
_TASK = {"dag_id": _KEY, "run_id": _KEY, "task_id": _KEY, "map_index": sa.Integer}
_PRESUMED = "stop_evidence = 'presumed'"
_MANY_TRIES = "try_number > 3 AND state IN ('up_for_retry', 'scheduled', 'queued', 'running')"


def _required(**columns: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False, autoincrement=False) for name, kind in columns.items()]


def _optional(**columns: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in columns.items()]


def _attempt() -> list[sa.Column[Any]]:
    return [
        *_required(**_TASK, log_partition=sa.SmallInteger, attempt_id=sa.Uuid, try_number=sa.Integer),
        *_optional(state=_KEY),
        *_required(max_tries=sa.Integer, dispatch=sa.Integer),
        *_optional(hostname=sa.Text, pid=sa.Integer, queued_at=_TIME, start_date=_TIME, end_date=_TIME, error=sa.Text),
        *_required(stop_evidence=sa.Text),
    ]


def _create(name: str, key: list[str], *parts: Any) -> None:
    op.create_table(name, *parts, sa.PrimaryKeyConstraint(*key, name=f"{name}_pkey"))


def _partial_index(name: str, table: str, columns: list[str], postgresql: str, sqlite: str | None = None) -> None:
    op.create_index(
        name, table, columns, postgresql_where=sa.text(postgresql), sqlite_where=sa.text(sqlite or postgresql)
    )


def upgrade() -> None:
    _create(
        "task_instance",
        [*_TASK],
        *_attempt(),
        *_required(state_since=_TIME, registered_at=_TIME),
        *_optional(due_at=_TIME, executor=sa.Text),
        *_required(queue_timeouts=sa.Integer, held=sa.Boolean),
        *_optional(hold_timeout=sa.Double, last_sign_of_life=_TIME),
        *_required(heartbeats=sa.BigInteger, infra_retries_spent=sa.Integer),
        *_optional(imported_at_try=sa.Integer),
        *_required(reschedule_count=sa.Integer),
        *_optional(deferred_until=_TIME),
        *_required(resumed=sa.Boolean, runnable=sa.Boolean),
        *_optional(deadline=_TIME),
        *_required(policy=sa.Text),
        *_optional(deferral=sa.Text, resume_event=sa.Text),
        sa.CheckConstraint("held OR state NOT IN ('running', 'restarting')", name="running_is_held"),
        sa.CheckConstraint("state <> 'server_terminated'", name="acknowledgement_is_no_state"),
    )
    op.create_index("task_instance_attempt", "task_instance", ["attempt_id"])
    op.create_index("task_instance_state", "task_instance", ["state", "state_since"])
    _partial_index("task_instance_held", "task_instance", ["hostname"], "held", "held = 1")
    _partial_index("task_instance_runnable", "task_instance", ["state", "due_at"], "runnable", "runnable = 1")
    op.create_index("task_instance_task_id", "task_instance", ["task_id", "dag_id", "run_id", "map_index"])
    _partial_index("task_instance_presumed", "task_instance", ["state_since"], _PRESUMED)
    _partial_index("task_instance_many_tries", "task_instance", ["try_number"], _MANY_TRIES)
    _create(
        "task_instance_history",
        [*_TASK, "try_number"],
        *_attempt(),
        *_required(archive_reason=sa.Text, archived_at=_TIME),
        sa.CheckConstraint("try_number >= 1", name="try_zero_is_never_archived"),
        sa.CheckConstraint(
            "state IS NOT NULL AND state IN ('success', 'failed', 'skipped', 'upstream_failed', 'removed')",
            name="archived_is_finished",
        ),
    )
    op.create_index("task_instance_history_attempt", "task_instance_history", ["attempt_id"])
    _partial_index("task_instance_history_presumed", "task_instance_history", ["archived_at"], _PRESUMED)
    _create(
        "task_decision",
        ["task_key", "sequence"],
        *_required(task_key=_KEY, sequence=sa.BigInteger, log_partition=sa.SmallInteger, at=_TIME, decision=sa.Text),
    )
    _create(
        "task_value",
        [*_TASK, "try_number", "kind", "key_hash"],
        *_required(**_TASK, try_number=sa.Integer, kind=_KEY, key_hash=_KEY, key=sa.Text),
        *_required(log_partition=sa.SmallInteger, value=sa.Text),
    )
    _create(
        "task_count",
        ["log_partition", "state"],
        *_required(log_partition=sa.SmallInteger, state=_KEY, tasks=sa.BigInteger),
    )
    _create(
        "projector_checkpoint",
        ["log_partition"],
        *_required(log_partition=sa.SmallInteger, sequence=sa.BigInteger, hash=sa.Text),
        *_required(decision_offset=sa.BigInteger, command_offset=sa.BigInteger),
    )
    _create("executor_presence", ["name"], *_required(name=_KEY, expires_at=_TIME, timeout=sa.Double))
