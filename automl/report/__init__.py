"""A model's report: one self-contained HTML page that loads nothing from the network."""
