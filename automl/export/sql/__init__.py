"""A whole model as one SQL query, for DuckDB, PostgreSQL and SQLite. `query` is the way in.

- `terms` has the graph of scalar SQL expressions, and `dialects` all that differs between the engines.
- `cells`, `categories` and `dates` read the user's columns as the schema does.
- `backend`, `arithmetic`, `lookups` and `trees` turn the operations of the model's program into terms.
- `steps` lays the terms out as a chain of common table expressions.
- `checking` runs the query, and compares it with the model.
"""
