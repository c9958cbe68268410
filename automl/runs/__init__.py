"""Run folders: what a run writes as it goes, so that it can go on after any end."""
