"""From the held-out predictions of trials to weights, a decision and an estimated loss."""
