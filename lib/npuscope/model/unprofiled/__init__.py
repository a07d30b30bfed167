"""What the profiled ranks show of the ranks that were not captured."""
