"""Conversations between a variant and a simulated user. docs/simulated-user.md describes them."""
