"""Benchmarker: models with parameter grids, or with tuners, on nested subsets of one table."""
