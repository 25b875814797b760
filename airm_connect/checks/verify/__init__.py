"""`verify`: whether a cluster really is connected, by the ten rows of the readiness checklist."""
