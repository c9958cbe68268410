"""Free text as numbers: its terms, its topics, and linear models of the target."""
