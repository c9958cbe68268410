"""The declarations of the commands and their flags.

Each command imports its implementation only when it runs, so that `--help` is quick.
"""
