"""Databases of related tables: reading them, inferring how they relate, and aggregating them for examples."""
