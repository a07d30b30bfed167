"""The report, the comparison, the page, the export and SQL. It is a client of the tuner and the advisor."""
