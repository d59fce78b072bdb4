"""Runners as Jobs and RayJobs: how they are built, read, started and deleted."""
