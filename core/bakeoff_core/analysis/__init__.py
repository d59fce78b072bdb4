"""A run's numbers in memory, and what can be said of them: estimates, comparisons and gate rules. No I/O."""
