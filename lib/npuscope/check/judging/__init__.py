"""Turns the devices' results into verdicts."""
