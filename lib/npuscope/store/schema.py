"""The database's tables. A change here needs a migration."""

import sqlalchemy as sa

from npuscope.tables import all_tables
from npuscope.tables.schema import FLAG, INTEGER, REAL, TEXT, Home, Table

# The newest migration. Knowing it here spares each command the import of Alembic.
REVISION = "0007"

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)

store_identity = sa.Table(
    "store_identity",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("files_place", sa.Text, nullable=False, comment="Where the files were when they were given this id."),
    comment="One row, once a writer has opened the store. The files carry the same id.",
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("scope", sa.Text, nullable=False, index=True, comment="Captures of two scopes never share a run."),
    sa.Column("revision", sa.Text, nullable=False, comment="A hash of its uploads, which keys every cache."),
    sa.Column("merged_folder", sa.Text, comment="The prefix of its compact tables, once they have been merged."),
    sa.Column("start_ns", sa.BigInteger),
    sa.Column("end_ns", sa.BigInteger),
    sa.Column("updated_ns", sa.BigInteger, nullable=False, comment="When it last changed or was analysed."),
    sa.Column("uid", sa.Text, nullable=False, server_default="", index=True, comment="Outlasts its id and its name."),
)

captures = sa.Table(
    "captures",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True, comment="Hash of the capture's files."),
    sa.Column("parser_version", sa.Integer, nullable=False, comment="0 if the parse was given up."),
    sa.Column("folder", sa.Text, nullable=False, server_default="", comment="The prefix of its files."),
    sa.Column("sync_points", sa.JSON, comment="Some of its collectives' times, which show whom it ran with."),
    sa.Column("row_counts", sa.JSON, nullable=False, comment="Rows in each table that the capture has a source for."),
)

uploads = sa.Table(
    "uploads",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("scope", sa.Text, nullable=False),
    sa.Column("root", sa.Text, nullable=False, comment="The folder that was searched."),
    sa.Column("label", sa.Text, nullable=False, comment="The capture's path from that folder."),
    sa.Column("digest", sa.ForeignKey(captures.c.digest), nullable=False, index=True),
    sa.Column("run_id", sa.ForeignKey(runs.c.id), index=True),
    sa.Column("node", sa.Text, nullable=False, server_default="", comment="The machine that sent it."),
    sa.Column("expects_more_until_ns", sa.BigInteger, index=True, comment="Until then, its run may still grow."),
    sa.UniqueConstraint("scope", "digest"),
)

received = sa.Table(
    "received",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("label", sa.Text, nullable=False),
    sa.Column("files", sa.JSON, nullable=False, comment="Each file's path, size and hash."),
    sa.Column("size_bytes", sa.BigInteger, nullable=False),
    sa.Column("received_bytes", sa.BigInteger, nullable=False),
    sa.Column("folder", sa.Text, nullable=False, server_default="", comment="The prefix of its parts."),
    sa.Column("parts", sa.JSON, nullable=False, comment="The keys of the compressed parts, in order."),
    sa.Column("stored_bytes", sa.BigInteger, nullable=False, comment="The size of its parts and Parquet files."),
    sa.Column("state", sa.Text, nullable=False, index=True, comment="receiving, queued, parsed or failed."),
    sa.Column("failure", sa.Text),
    sa.Column("unfinished_reason", sa.Text),
    sa.Column("host", sa.Text, comment="From the job's rank table."),
    sa.Column("device_id", sa.Integer, comment="From the job's rank table."),
    sa.Column("leased_until_ns", sa.BigInteger, nullable=False, comment="Until then, a parser is working on it."),
    sa.Column("lease_count", sa.Integer, nullable=False, comment="Parses begun."),
    sa.Column("updated_ns", sa.BigInteger, nullable=False),
)

arrivals = sa.Table(
    "arrivals",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("digest", sa.ForeignKey(received.c.digest, ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("node", sa.Text, nullable=False),
    sa.Column("root", sa.Text, nullable=False),
    sa.Column("label", sa.Text, nullable=False, index=True),
    sa.Column("run_name", sa.Text, nullable=False),
    sa.Column("more_may_follow", sa.Boolean, nullable=False, server_default=sa.false()),
    comment="Received captures that have yet to join a run.",
)

garbage = sa.Table(
    "garbage",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("prefix", sa.Text, nullable=False, index=True),
    sa.Column("due_ns", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("writer", sa.Text, comment="While the files are being written: the scratch folder of that process."),
    comment="Files to delete. They are noted before they are written or go out of use, so that a crash leaks none.",
)

_SQL_TYPES = {INTEGER: sa.BigInteger, REAL: sa.Double, FLAG: sa.Boolean, TEXT: sa.Text}


def _rows_per_capture(table: Table) -> sa.Table:
    owner: sa.Column[str] = sa.Column(
        "digest", sa.ForeignKey(captures.c.digest, ondelete="CASCADE"), nullable=False, index=True
    )
    return sa.Table(table.name, metadata, owner, *(sa.Column(c.name, _SQL_TYPES[c.type]) for c in table.columns))


capture_rows = {table: _rows_per_capture(table) for table in all_tables().values() if table.home is Home.DATABASE}
