"""Plot sets: figures from a results database."""
