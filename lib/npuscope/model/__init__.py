"""The model of a job: its topology, collectives, timelines and links, and a replay with other durations."""
