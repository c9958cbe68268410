"""The `automl-bench` command: studies that measure the engine. It has no public Python interface."""
