"""Related tables as plain arrays, and the values of expressions that aggregate them as of a cut-off."""
