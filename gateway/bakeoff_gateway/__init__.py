"""Captures a sample of live model traffic, as a proxy or as a mirror's sink. It calls no candidate."""
