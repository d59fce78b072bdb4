"""Converts other tools' files into Experiments.

Imported manifests name functions in `checks`, `sql` and `variants`, so those must keep their names.
"""
