"""Numbers and dates as people write them, rewritten in the one plain spelling."""
