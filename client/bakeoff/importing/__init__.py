"""Converts other tools' files into Experiments."""
