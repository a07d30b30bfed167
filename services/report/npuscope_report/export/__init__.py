"""Writes a run in the formats of the vendor's tools."""
