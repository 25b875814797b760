"""Charts and manifests as files: fetching them, and reading the objects in them."""
