"""Tuners: proposers that search the wildcards of a template as points in a box."""
