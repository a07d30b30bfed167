"""Make capture orders resources"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    # These orders lapsed a minute after they were placed, so none is worth keeping.
    op.drop_table("capture_orders")
    op.create_table(
        "capture_orders",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("request_id", sa.Text(), nullable=True),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("state", sa.Integer(), nullable=False, comment="A CaptureOrder.State."),
        sa.Column("message", sa.LargeBinary(), nullable=False, comment="A CaptureOrder message, without its nodes."),
        sa.Column("create_ns", sa.BigInteger(), nullable=False),
        sa.Column("awaited_until_ns", sa.BigInteger(), nullable=False, comment="Until then, its run expects captures."),
        sa.Column("expires_ns", sa.BigInteger(), nullable=False, comment="When it is forgotten."),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_capture_orders")),
        sa.UniqueConstraint("request_id", name=op.f("uq_capture_orders_request_id")),
    )
    op.create_index(op.f("ix_capture_orders_state"), "capture_orders", ["state"])
    op.create_table(
        "order_nodes",
        sa.Column("order_id", sa.Text(), nullable=False),
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("progress", sa.LargeBinary(), nullable=False, comment="A NodeProgress message."),
        sa.ForeignKeyConstraint(
            ["order_id"], ["capture_orders.id"], name=op.f("fk_order_nodes_order_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("order_id", "node", name=op.f("pk_order_nodes")),
    )
