"""Preflight: from config and a view of the cluster to decisions and findings."""
