"""Give the store an identity, and record where each capture's and run's files are"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "store_identity",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column(
            "files_place", sa.Text(), nullable=False, comment="Where the files were when they were given this id."
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_store_identity")),
        comment="One row, once a writer has opened the store. The files carry the same id.",
    )
    _change_columns()
    _record_folders()
    if op.get_bind().dialect.supports_comments:
        op.alter_column("captures", "parser_version", comment="0 if the parse was given up.")
        op.create_table_comment(
            "garbage",
            "Files to delete. They are noted before they are written or go out of use, so that a crash leaks none.",
        )


def _change_columns() -> None:
    """Not in Alembic's batch mode, which drops a SQLite table and so deletes the rows that refer to it."""
    text, big = sa.Text(), sa.BigInteger()
    folder_of_run = "The prefix of its compact tables, once they have been merged."
    sync_points = "Some of its collectives' times, which show whom it ran with."
    expects_more = "Until then, its run may still grow."
    writer = "While the files are being written: the scratch folder of that process."
    for table, column in (
        ("runs", sa.Column("merged_folder", text, comment=folder_of_run)),
        ("captures", sa.Column("folder", text, nullable=False, server_default="", comment="The prefix of its files.")),
        ("captures", sa.Column("sync_points", sa.JSON(), comment=sync_points)),
        ("uploads", sa.Column("expects_more_until_ns", big, comment=expects_more)),
        ("received", sa.Column("folder", text, nullable=False, server_default="", comment="The prefix of its parts.")),
        ("arrivals", sa.Column("more_may_follow", sa.Boolean(), nullable=False, server_default=sa.false())),
        ("garbage", sa.Column("due_ns", big, nullable=False, server_default="0")),
        ("garbage", sa.Column("writer", text, comment=writer)),
    ):
        op.add_column(table, column)
    op.create_index(op.f("ix_garbage_prefix"), "garbage", ["prefix"])
    op.create_index(op.f("ix_uploads_expects_more_until_ns"), "uploads", ["expects_more_until_ns"])
    op.drop_column("received", "crash_count")


def _record_folders() -> None:
    op.execute("UPDATE captures SET folder = 'captures/' || digest || '/' || parser_version")
    op.execute("UPDATE received SET folder = 'received/' || digest")
    # Runs of the same captures shared their merged files. One keeps them, and the others read their captures' own.
    op.execute(
        "UPDATE runs SET merged_folder = 'merged/' || revision "
        "WHERE id IN (SELECT min(id) FROM runs WHERE merged_revision = revision GROUP BY revision)"
    )
    op.drop_column("runs", "merged_revision")
    # Files that had come back into use stayed listed as garbage.
    op.execute(
        "DELETE FROM garbage WHERE prefix IN (SELECT folder FROM captures UNION SELECT folder FROM received "
        "UNION SELECT 'captures/' || digest FROM captures "
        "UNION SELECT merged_folder FROM runs WHERE merged_folder IS NOT NULL)"
    )
