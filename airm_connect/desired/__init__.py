"""Pure functions from config to Helm values and Kubernetes objects."""
