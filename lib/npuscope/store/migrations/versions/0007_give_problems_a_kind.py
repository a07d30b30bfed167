"""Give problems a kind and a phrase"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

# The messages that earlier parsers wrote, as LIKE patterns. The first that fits gives the kind.
_KINDS = {
    "unreadable_capture": ["%, so the capture is left out", "%, so rank % is left out"],
    "unverified_format": ["note: %"],
    "missing_file": ["is missing%"],
    "unfinished": [
        "is partial, %",
        "%, so its last records may be missing",
        "only its other data is used: profiling never %",
    ],
    "ambiguous": ["nothing names its rank %", "holds % devices; only device %", "does not name the process group %"],
    "damaged": ["only its other data is used: %"],
    "unreadable_file": [
        "is empty%",
        "was left out: %",
        "its FRAMEWORK folder was left out: %",
        "raw data from % cannot be decoded%",
        "its PROF folder has no %",
        "the metadata in % is incomplete %",
        "%the device wrote no data%",
        "%/% is missing",
        "%/% cannot be read: %",
        "the % that could be joined",
    ],
}


def upgrade() -> None:
    op.add_column("problems", sa.Column("kind", sa.Text(), nullable=True))
    op.add_column("problems", sa.Column("phrase", sa.Text(), nullable=True))
    problems = sa.table("problems", sa.column("message", sa.Text), sa.column("kind", sa.Text))
    cases = [(problems.c.message.like(pattern), kind) for kind, patterns in _KINDS.items() for pattern in patterns]
    op.execute(problems.update().values(kind=sa.case(*cases, else_="damaged")))
