"""The steps of a fit, from the user's settings and table to a finished model."""
