"""Runs experiments: models with parameter grids or tuners, measured on nested subsets of one table."""
