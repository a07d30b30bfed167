"""Where each rank is in the parallel layout, and which ranks and ops can be compared."""
