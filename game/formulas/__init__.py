"""Formulas as models: how one is written in the user's terms, bound to a table, and fitted."""
