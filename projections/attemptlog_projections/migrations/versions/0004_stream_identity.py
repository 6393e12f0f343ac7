"""The stream that the tables belong to. `init` fills it in, once it has compared them with the log."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "attemptlog_stream",
        sa.Column("id", sa.SmallInteger, nullable=False, autoincrement=False),
        sa.Column("stream_id", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="attemptlog_stream_pkey"),
        if_not_exists=True,
    )
