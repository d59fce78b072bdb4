"""A run as one HTML page, which needs no network and no other file."""

from bakeoff_views.page.document import render, save

__all__ = ["render", "save"]
