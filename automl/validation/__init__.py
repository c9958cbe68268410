"""Cross-validation folds, the checks for leakage, duplicates and drift before a search, and scoring."""
