"""Connects a Kubernetes cluster to AMD Resource Manager. Public: `components`, `config`, `preflight` and `errors`."""
