"""Nodes, their jobs, capture orders and device checks."""
