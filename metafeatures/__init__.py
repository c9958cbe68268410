"""Meta-learning: using results on known tables to choose templates and hyperparameters for a new table."""
