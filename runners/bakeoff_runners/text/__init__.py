"""Reads outputs and cells: texts, numbers, lists and JSON."""
