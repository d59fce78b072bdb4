"""The Kubernetes API: objects as plain JSON, the client, ownership and the work queue."""
