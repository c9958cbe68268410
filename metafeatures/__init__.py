"""What earlier tables say about a new one: meta-features, hyperparameters, readiness and the portfolio."""
