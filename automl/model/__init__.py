"""A finished model: how it predicts, how it is scored, and its file."""
