"""The one planner, shared by the operator and the local engine. It says what should exist next, and does no I/O."""
