"""Honest validation: the folds, the checks before a search, and the loss that is reported."""
