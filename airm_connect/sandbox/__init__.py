"""A real Kubernetes control plane with simulated nodes. docs/contributing/testing.md says what is simulated."""
