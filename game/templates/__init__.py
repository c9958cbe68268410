"""Templates as data: the tree, its text form, and how wildcards and defaults are resolved."""
