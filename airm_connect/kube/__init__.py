"""Kubernetes: its objects as data, the client, and the read-only view of a cluster."""
