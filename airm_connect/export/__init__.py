"""The plan as a folder for Git, which Flux or Argo CD applies."""
