"""A model that is one formula, in other notations: LaTeX, SymPy, a spreadsheet's, and as a scorecard."""
