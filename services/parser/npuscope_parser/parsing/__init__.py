"""Has workers parse captures, wherever their bytes come from."""
