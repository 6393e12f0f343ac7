"""The attempts of forgotten tasks, whose logs are to be deleted."""

import sqlalchemy as sa
from alembic import op

from attemptlog_projections.columns import KEY_TEXT

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "forgotten_attempt",
        sa.Column("log_partition", sa.SmallInteger, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("attempt_id", sa.Uuid, nullable=False),
        sa.Column("task_key", KEY_TEXT, nullable=False),
        sa.Column("log_remains", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("log_partition", "sequence", "attempt_id", name="forgotten_attempt_pkey"),
    )
    op.create_index("forgotten_attempt_attempt", "forgotten_attempt", ["attempt_id"])
    op.create_index(
        "forgotten_attempt_log_remains",
        "forgotten_attempt",
        ["sequence"],
        postgresql_where=sa.text("log_remains"),
        sqlite_where=sa.text("log_remains = 1"),
    )
