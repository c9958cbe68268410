"""Comparing two models on the same rows, to decide whether a new one may replace the old."""
