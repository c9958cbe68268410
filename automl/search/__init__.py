"""The search: which fit runs next, and how much time it may take."""
