"""Explanations of a model and of its predictions, in terms of the user's original columns."""
