"""Tables too large to fit at once: dealing their rows to chunks, and training across them."""
