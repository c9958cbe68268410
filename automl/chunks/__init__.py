"""Tables too large to fit at once: partitioning their rows into chunks, and training across them."""
