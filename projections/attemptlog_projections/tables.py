"""The tables. A change here needs a migration in `migrations/versions`."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    ColumnElement,
    Double,
    Index,
    Integer,
    MetaData,
    PrimaryKeyConstraint,
    SmallInteger,
    Table,
    Text,
    Uuid,
    false,
    func,
    literal_column,
    text,
)

from attemptlog_projections.columns import KEY_TEXT, UtcTime

TASK_COLUMNS = ("dag_id", "run_id", "task_id", "map_index")
BY_TASK_ID = ("task_id", "dag_id", "run_id", "map_index")
DECISION_ORDER = ("at", "log_partition", "sequence")
# A whole actor beside a Dag's id might not fit an index entry.
ACTOR_PREFIX = 100
# The conditions of partial indexes. A query uses such an index only if it repeats the condition, with no parameter.
PRESUMED = text("stop_evidence = 'presumed'")
_WANTS_LOCKS = text("wanted_locks IS NOT NULL")
_NAMED_QUEUE = text("queue <> 'default'")
_EXTERNAL = text("external_id IS NOT NULL")
MANY_TRIES = text("try_number > 3 AND state IN ('up_for_retry', 'scheduled', 'queued', 'running')")


@dataclass(frozen=True)
class Tables:
    metadata: MetaData
    live: Table
    history: Table
    decisions: Table
    values: Table
    slots: Table
    counts: Table
    checkpoints: Table
    forgotten: Table


def define_tables(prefix: str = "") -> Tables:
    """With a prefix, a second set that can stand beside the first."""
    metadata = MetaData()
    return Tables(
        metadata,
        live=_live(f"{prefix}task_instance", metadata),
        history=_history(f"{prefix}task_instance_history", metadata),
        decisions=_decisions(f"{prefix}task_decision", metadata),
        values=_values(f"{prefix}task_value", metadata),
        slots=_slots(f"{prefix}lock_slot", metadata),
        counts=_counts(f"{prefix}task_count", metadata),
        checkpoints=_checkpoints(f"{prefix}projector_checkpoint", metadata),
        forgotten=_forgotten(f"{prefix}forgotten_attempt", metadata),
    )


def _task_columns() -> list[Column[Any]]:
    return [
        Column("dag_id", KEY_TEXT, nullable=False),
        Column("run_id", KEY_TEXT, nullable=False),
        Column("task_id", KEY_TEXT, nullable=False),
        Column("map_index", Integer, nullable=False),
    ]


def _attempt_columns() -> list[Column[Any]]:
    return [
        *_task_columns(),
        Column("log_partition", SmallInteger, nullable=False),
        Column("attempt_id", Uuid, nullable=False),
        Column("try_number", Integer, nullable=False),
        Column("state", KEY_TEXT),
        Column("max_tries", Integer, nullable=False),
        Column("dispatch", Integer, nullable=False),
        Column("hostname", Text),
        Column("pid", Integer),
        Column("queued_at", UtcTime),
        Column("start_date", UtcTime),
        Column("end_date", UtcTime),
        Column("error", Text),
        Column("stop_evidence", Text, nullable=False),
    ]


def _later_columns() -> list[Column[Any]]:
    return [
        # The UUID by which Airflow knows the attempt. It is usually the same as `attempt_id`.
        Column("external_id", Uuid),
        # As JSON, whichever fields of the state have no column, so that only a field to search by needs a migration.
        Column("details", Text),
    ]


def _flagged(table: str, flag: str, *order: Any) -> Index:
    return Index(f"{table}_{flag}", *order, postgresql_where=text(flag), sqlite_where=text(f"{flag} = 1"))


def _live(name: str, metadata: MetaData) -> Table:
    priority = Column("priority", Integer, nullable=False, server_default="0")
    return Table(
        name,
        metadata,
        *_attempt_columns(),
        Column("state_since", UtcTime, nullable=False),
        Column("registered_at", UtcTime, nullable=False),
        Column("due_at", UtcTime),
        Column("executor", Text),
        Column("queue_timeouts", Integer, nullable=False),
        Column("held", Boolean, nullable=False),
        Column("hold_timeout", Double),
        # No index may cover these two: a heartbeat's update then touches no index.
        Column("last_sign_of_life", UtcTime),
        Column("heartbeats", BigInteger, nullable=False),
        Column("infra_retries_spent", Integer, nullable=False),
        Column("imported_at_try", Integer),
        Column("reschedule_count", Integer, nullable=False),
        Column("deferred_until", UtcTime),
        Column("resumed", Boolean, nullable=False),
        Column("runnable", Boolean, nullable=False),
        # When the current hold, queueing or deferral times out. Heartbeats move it, so it has no index either.
        Column("deadline", UtcTime),
        Column("policy", Text, nullable=False),
        Column("deferral", Text),
        Column("resume_event", Text),
        Column("queue", KEY_TEXT, nullable=False, server_default="default"),
        priority,
        # Scheduled, with a `run`, and with any locks granted.
        Column("claimable", Boolean, nullable=False, server_default=false()),
        Column("has_workload", Boolean, nullable=False, server_default=false()),
        # The policy's locks as JSON, while the attempt waits for them.
        Column("wanted_locks", Text),
        *_later_columns(),
        PrimaryKeyConstraint(*TASK_COLUMNS, name=f"{name}_pkey"),
        CheckConstraint("held OR state NOT IN ('running', 'restarting')", name="running_is_held"),
        CheckConstraint("state <> 'server_terminated'", name="acknowledgement_is_no_state"),
        Index(f"{name}_attempt", "attempt_id"),
        Index(f"{name}_state", "state", "state_since"),
        Index(f"{name}_held", "hostname", postgresql_where=text("held"), sqlite_where=text("held = 1")),
        Index(
            f"{name}_runnable", "state", "due_at", postgresql_where=text("runnable"), sqlite_where=text("runnable = 1")
        ),
        Index(f"{name}_task_id", *BY_TASK_ID),
        Index(f"{name}_presumed", "state_since", postgresql_where=PRESUMED, sqlite_where=PRESUMED),
        Index(f"{name}_many_tries", "try_number", postgresql_where=MANY_TRIES, sqlite_where=MANY_TRIES),
        _flagged(name, "claimable", "queue", priority.desc(), "state_since"),
        Index(f"{name}_wanted_locks", "state_since", postgresql_where=_WANTS_LOCKS, sqlite_where=_WANTS_LOCKS),
        _flagged(name, "has_workload", "state_since"),
        # For tokens that are limited to queues. PostgreSQL infers its condition from a queue's name.
        Index(f"{name}_queue", "queue", postgresql_where=_NAMED_QUEUE, sqlite_where=_NAMED_QUEUE),
        Index(f"{name}_external", "external_id", postgresql_where=_EXTERNAL, sqlite_where=_EXTERNAL),
    )


def _history(name: str, metadata: MetaData) -> Table:
    return Table(
        name,
        metadata,
        *_attempt_columns(),
        Column("archive_reason", Text, nullable=False),
        Column("archived_at", UtcTime, nullable=False),
        *_later_columns(),
        PrimaryKeyConstraint(*TASK_COLUMNS, "try_number", name=f"{name}_pkey"),
        # Not unique: an import may bring any id, and no accepted command may stop the projector.
        Index(f"{name}_attempt", "attempt_id"),
        CheckConstraint("try_number >= 1", name="try_zero_is_never_archived"),
        CheckConstraint(
            "state IS NOT NULL AND state IN ('success', 'failed', 'skipped', 'upstream_failed', 'removed')",
            name="archived_is_finished",
        ),
        Index(f"{name}_presumed", "archived_at", postgresql_where=PRESUMED, sqlite_where=PRESUMED),
        Index(f"{name}_external", "external_id", postgresql_where=_EXTERNAL, sqlite_where=_EXTERNAL),
    )


def _decisions(name: str, metadata: MetaData) -> Table:
    """Every decision on a known task except applied heartbeats, which the live row counts."""
    table = Table(
        name,
        metadata,
        Column("task_key", KEY_TEXT, nullable=False),
        Column("sequence", BigInteger, nullable=False),
        Column("log_partition", SmallInteger, nullable=False),
        Column("at", UtcTime, nullable=False),
        Column("decision", Text, nullable=False),
        # The first two are those of its deed.
        Column("type", KEY_TEXT),
        Column("actor", KEY_TEXT),
        Column("dag_id", KEY_TEXT),
        PrimaryKeyConstraint("task_key", "sequence", name=f"{name}_pkey"),
    )
    for by, key in decision_keys(table).items():
        Index(f"{name}_{by}", key, *table.c[DECISION_ORDER])
    return table


def decision_keys(table: Table) -> dict[str, ColumnElement[str]]:
    """What the indexes of decisions begin with. Neither a type nor a Dag's id holds a slash."""
    kind, actor, dag_id = table.c["type", "actor", "dag_id"]
    slash = literal_column("'/'", Text)
    prefix = func.substr(actor, literal_column("1"), literal_column(str(ACTOR_PREFIX)), type_=Text)
    in_dag = kind + slash + dag_id
    return {"type": kind, "actor": kind + slash + actor, "dag": in_dag, "dag_actor": in_dag + slash + prefix}


def _values(name: str, metadata: MetaData) -> Table:
    return Table(
        name,
        metadata,
        *_task_columns(),
        Column("try_number", Integer, nullable=False),
        Column("kind", KEY_TEXT, nullable=False),
        # The key's hash is indexed in its place, because a task's ids may already fill an index entry.
        Column("key_hash", KEY_TEXT, nullable=False),
        Column("key", Text, nullable=False),
        Column("log_partition", SmallInteger, nullable=False),
        Column("value", Text, nullable=False),
        PrimaryKeyConstraint(*TASK_COLUMNS, "try_number", "kind", "key_hash", name=f"{name}_pkey"),
    )


def _slots(name: str, metadata: MetaData) -> Table:
    """The slots of locks that are taken now. The task's columns name the holder."""
    return Table(
        name,
        metadata,
        *_task_columns(),
        Column("log_partition", SmallInteger, nullable=False),
        Column("lock", KEY_TEXT, nullable=False),
        Column("token", BigInteger, nullable=False),
        Column("limit", Integer, nullable=False),
        Column("attempt_id", Uuid, nullable=False),
        Column("dispatch", Integer, nullable=False),
        Column("taken_at", UtcTime, nullable=False),
        PrimaryKeyConstraint("lock", "token", name=f"{name}_pkey"),
    )


def _counts(name: str, metadata: MetaData) -> Table:
    """Live rows by state, with the null state spelled 'null'."""
    return Table(
        name,
        metadata,
        Column("log_partition", SmallInteger, nullable=False),
        Column("state", KEY_TEXT, nullable=False),
        Column("tasks", BigInteger, nullable=False),
        PrimaryKeyConstraint("log_partition", "state", name=f"{name}_pkey"),
    )


def _checkpoints(name: str, metadata: MetaData) -> Table:
    return Table(
        name,
        metadata,
        Column("log_partition", SmallInteger, nullable=False, autoincrement=False),
        Column("sequence", BigInteger, nullable=False),
        Column("hash", Text, nullable=False),
        Column("decision_offset", BigInteger, nullable=False),
        Column("command_offset", BigInteger, nullable=False),
        PrimaryKeyConstraint("log_partition", name=f"{name}_pkey"),
    )


def _forgotten(name: str, metadata: MetaData) -> Table:
    """The attempts of each task that a decision forgot, until `trim` has deleted that decision."""
    return Table(
        name,
        metadata,
        Column("log_partition", SmallInteger, nullable=False),
        Column("sequence", BigInteger, nullable=False),
        Column("attempt_id", Uuid, nullable=False),
        Column("task_key", KEY_TEXT, nullable=False),
        Column("log_remains", Boolean, nullable=False),
        PrimaryKeyConstraint("log_partition", "sequence", "attempt_id", name=f"{name}_pkey"),
        Index(f"{name}_attempt", "attempt_id"),
        _flagged(name, "log_remains", "sequence"),
    )


TABLES = define_tables()

# When each worker last announced itself. It comes from no decision, so it is no part of an audit or a rebuild.
EXECUTORS = Table(
    "executor_presence",
    MetaData(),
    Column("name", KEY_TEXT, nullable=False),
    Column("expires_at", UtcTime, nullable=False),
    Column("timeout", Double, nullable=False),
    # As JSON: its queues, slots and patterns.
    Column("capacity", Text),
    PrimaryKeyConstraint("name", name="executor_presence_pkey"),
)

# What each open dispatch runs, encrypted. It comes from no decision either, and its executor can put it again.
MAILBOX = Table(
    "workload_mailbox",
    MetaData(),
    Column("id", KEY_TEXT, nullable=False),
    Column("task_key", KEY_TEXT, nullable=False),
    Column("expires_at", UtcTime, nullable=False),
    Column("sealed", Text, nullable=False),
    PrimaryKeyConstraint("id", name="workload_mailbox_pkey"),
)
