"""What runs in the process that holds users' functions."""
