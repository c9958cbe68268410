"""The search: which unit of work runs where and when, and what is kept of it."""
