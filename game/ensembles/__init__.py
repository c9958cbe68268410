"""Inner nodes that combine members."""
