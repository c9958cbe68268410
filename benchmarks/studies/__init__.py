"""One module per study; each writes its measurements and a page of findings."""
