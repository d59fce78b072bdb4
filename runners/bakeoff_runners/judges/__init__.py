"""Asks Judges, and measures them against people's labels. docs/judges.md describes both."""
