"""The mailbox for Airflow's workloads."""

import sqlalchemy as sa
from alembic import op

from attemptlog_projections.columns import KEY_TEXT, UtcTime

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "workload_mailbox",
        sa.Column("id", KEY_TEXT, nullable=False),
        sa.Column("task_key", KEY_TEXT, nullable=False),
        sa.Column("expires_at", UtcTime, nullable=False),
        sa.Column("sealed", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="workload_mailbox_pkey"),
    )
