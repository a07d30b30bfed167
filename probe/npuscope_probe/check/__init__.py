"""The device check's worker. It needs only PyTorch, and runs under the job's own Python."""
