"""The central share of a device check: who runs it, what they return, and the verdicts."""
