"""Where tasks run, and the one loop that runs them."""
