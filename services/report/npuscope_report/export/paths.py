"""Where an export's files lie, and how its database is marked."""

QUERY_FOLDER = "query"
CLUSTER_FOLDER = "cluster_analysis_output"
# Apart from the text files: beside text captures, it would make Insight look for databases only.
DATABASE_FOLDER = f"db/{CLUSTER_FOLDER}"
FOLDERS = (QUERY_FOLDER, CLUSTER_FOLDER, DATABASE_FOLDER)
CLUSTER_DATABASE = f"{DATABASE_FOLDER}/cluster_analysis.db"
# Insight writes to the database that it opens, so a mark in SQLite's header tells ours where a hash no longer can.
APPLICATION_ID = b"NPUS"
