"""The communication ops of all ranks, matched into collective instances on one clock."""
