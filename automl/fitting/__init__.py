"""From the user's settings and examples to a model."""
