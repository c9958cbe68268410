"""The search for features: a grammar, breeding in rounds, and the trials that confirm what is found."""
