"""Runs the functions that users write: variants, checks and tools."""
