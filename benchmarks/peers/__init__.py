"""Running the engine and other AutoML systems on the same rows."""
