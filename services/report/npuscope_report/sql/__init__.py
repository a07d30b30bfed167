"""SQL on a run's tables, answered as Arrow."""
