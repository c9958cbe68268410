"""Measurements of a saved model, for `study deployment`."""
