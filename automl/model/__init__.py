"""A finished model: how it predicts, how it is judged, and its file."""
