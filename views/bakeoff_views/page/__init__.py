"""The pages of the web app, and the same views as one HTML file that needs no network."""

from bakeoff_views.page.document import render, save

__all__ = ["render", "save"]
