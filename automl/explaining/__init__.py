"""Explanations of a whole model, in the user's own columns."""
