"""From the user's files and frames to the numbers that nodes learn from, and back."""
