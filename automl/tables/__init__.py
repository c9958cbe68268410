"""Reads the user's files and frames, encodes them as numbers for learning, and decodes predicted labels."""
