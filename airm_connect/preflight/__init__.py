"""From config and a view of the cluster to decisions and findings, before anything changes."""
