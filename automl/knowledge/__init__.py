"""Building, storing and consulting a knowledge base."""
