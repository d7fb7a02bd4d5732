"""Groups of ranks, and the collective operations among them."""
