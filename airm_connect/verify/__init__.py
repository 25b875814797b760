"""Whether a cluster really is connected, by the rows of the readiness checklist."""
