"""The job as a graph of dependencies, which can be replayed with other durations."""
