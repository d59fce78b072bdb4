"""Reads a promptfoo config, with a module for each of its parts. `config.convert` is the entry point."""
