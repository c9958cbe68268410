"""Helpers of the robustness study: generated tables, killed fits, and memory measurements."""
