"""What the command line and the services share about making a run."""
