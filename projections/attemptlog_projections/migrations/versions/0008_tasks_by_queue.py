"""An index for tokens that are limited to queues. Tasks in the default queue stay out of it, and pay nothing."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    named = sa.text("queue <> 'default'")
    op.create_index("task_instance_queue", "task_instance", ["queue"], postgresql_where=named, sqlite_where=named)
