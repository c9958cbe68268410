"""The feature search: genetic programming over expressions, in rounds, with a held-out test of what
is found."""
