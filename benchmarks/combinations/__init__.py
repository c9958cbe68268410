"""A test of every pair of table kinds, options and later actions. `factors.py` declares them."""
