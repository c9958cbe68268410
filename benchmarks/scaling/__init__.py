"""Timing one template on much data, on many cores and on a cluster."""
