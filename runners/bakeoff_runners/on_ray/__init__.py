"""Evaluation on Ray. Each actor is an ordinary runner, whose messages the driver relays to the coordinator."""
