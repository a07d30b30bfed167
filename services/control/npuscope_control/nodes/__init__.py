"""What the parser knows of the collectors, and what it asks of them."""
