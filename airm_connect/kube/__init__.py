"""Kubernetes: its objects as data, and a client for its API."""
