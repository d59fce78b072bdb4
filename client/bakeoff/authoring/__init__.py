"""Describes datasets, and drafts Experiments."""
