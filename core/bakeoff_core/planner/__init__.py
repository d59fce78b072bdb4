"""The one planner, shared by the operator and the local engine. Everything here is pure.

`planning.plan` says what should exist next, and `scoring.scorecard` gives the result so far.
"""
