"""A runner: it joins a run, takes tasks, and posts their results."""
