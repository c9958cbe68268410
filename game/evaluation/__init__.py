"""Expressions on training rows: their values, their fitted step, and what they would explain."""
