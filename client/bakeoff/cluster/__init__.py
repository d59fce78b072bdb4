"""The client's way to a cluster. It runs kubectl, and so has the user's context, credentials and rights."""
