"""Parses numbers, dates and durations as people write them, and rewrites each in one standard form."""
