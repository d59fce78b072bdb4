"""The Kubernetes operator. It observes and applies; all planning is in bakeoff_core."""
