"""How long each step takes, where its time goes, and which steps an analysis covers."""
