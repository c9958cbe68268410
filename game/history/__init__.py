"""History as of a time: which rows of a table, with a given key, were known before a cut-off."""
