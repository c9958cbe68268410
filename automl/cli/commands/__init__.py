"""The commands and their flags. Each imports its own work, so that `--help` is quick."""
