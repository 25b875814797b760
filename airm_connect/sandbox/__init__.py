"""A real Kubernetes control plane with simulated nodes. docs/sandbox.md says what is simulated."""
