"""Building, storing and consulting a knowledge base: measurements on earlier tables, for meta-learning."""
