"""The database's tables of nodes, capture orders and device checks. A change here needs a migration."""

import sqlalchemy as sa

from npuscope.store.schema import metadata

nodes = sa.Table(
    "nodes",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("status", sa.LargeBinary, nullable=False, comment="A NodeStatus message."),
    sa.Column("stopped", sa.Boolean, nullable=False),
    sa.Column("last_seen_ns", sa.BigInteger, nullable=False),
)

capture_orders = sa.Table(
    "capture_orders",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("request_id", sa.Text, unique=True),
    sa.Column("job", sa.Text, nullable=False),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("state", sa.Integer, nullable=False, index=True, comment="A CaptureOrder.State."),
    sa.Column("message", sa.LargeBinary, nullable=False, comment="A CaptureOrder message, without its nodes."),
    sa.Column("create_ns", sa.BigInteger, nullable=False),
    sa.Column("awaited_until_ns", sa.BigInteger, nullable=False, comment="Until then, its run expects captures."),
    sa.Column("expires_ns", sa.BigInteger, nullable=False, comment="When it is forgotten."),
)

order_nodes = sa.Table(
    "order_nodes",
    metadata,
    sa.Column("order_id", sa.ForeignKey(capture_orders.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("node", sa.Text, primary_key=True),
    sa.Column("progress", sa.LargeBinary, nullable=False, comment="A NodeProgress message."),
)

checks = sa.Table(
    "checks",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("start_ns", sa.BigInteger, nullable=False),
    sa.Column("plan", sa.LargeBinary, nullable=False, comment="A CheckPlan message."),
    sa.Column("judged", sa.Boolean, nullable=False),
    sa.Column("cleaned", sa.Boolean, nullable=False, index=True, comment="Whether its files have been removed."),
    sa.Column("leased_until_ns", sa.BigInteger, nullable=False, comment="Until then, a parser is working on it."),
    sa.Column("attempts", sa.Integer, nullable=False),
)

check_devices = sa.Table(
    "check_devices",
    metadata,
    sa.Column("check_id", sa.ForeignKey(checks.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("node", sa.Text, primary_key=True),
    sa.Column("device", sa.Text, primary_key=True),
    sa.Column("place", sa.Integer, nullable=False),
    sa.Column("result", sa.LargeBinary, nullable=False, comment="A DeviceResult message."),
    sa.Column("leased_until_ns", sa.BigInteger, index=True, comment="Null once the device has finished or stopped."),
)
