"""The model calls that an app makes through its own SDK. Each is metered, capped, retried, traced and reused."""
