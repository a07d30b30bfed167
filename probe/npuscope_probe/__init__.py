"""What runs in a job's own Python: 3.9 or later, with the standard library and the job's PyTorch."""
