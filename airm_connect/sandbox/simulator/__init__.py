"""Stands in for kubelets and for the programs in pods. It acts on the cluster, never on a stack's config."""
