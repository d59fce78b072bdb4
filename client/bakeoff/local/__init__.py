"""Runs Experiments and calibrates Judges on this machine, with no cluster."""
