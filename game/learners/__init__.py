"""Leaves. Every module here is imported by the registry, so a new learner is one new file."""
