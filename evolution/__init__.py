"""What to try next, and how far: proposers behind one ask/tell interface, and the pruners and stages."""
