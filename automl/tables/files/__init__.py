"""Tables on disk: reading them a batch at a time, and writing predictions."""
