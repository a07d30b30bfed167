"""Give runs an identity"""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    uid = sa.Column("uid", sa.Text(), nullable=False, server_default="", comment="Outlasts its id and its name.")
    op.add_column("runs", uid)
    runs = sa.table("runs", sa.column("id"), sa.column("uid"))
    for run_id in op.get_bind().scalars(sa.select(runs.c.id)).all():
        op.execute(runs.update().where(runs.c.id == run_id).values(uid=uuid.uuid4().hex))
    op.create_index(op.f("ix_runs_uid"), "runs", ["uid"])
