"""The search for one short formula, also known as symbolic regression. Start reading at `search`."""
