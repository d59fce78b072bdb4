"""Answers the messages of the runner API."""
