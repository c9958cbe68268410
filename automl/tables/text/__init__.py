"""Turns free text into numeric columns: TF-IDF vectors, their truncated SVD, and ridge predictions."""
