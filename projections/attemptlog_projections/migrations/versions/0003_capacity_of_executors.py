"""What each executor would take."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("executor_presence", sa.Column("capacity", sa.Text))
