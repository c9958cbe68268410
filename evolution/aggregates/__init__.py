"""The search for aggregates of related tables, which runs before the search for models."""
