"""Facts about the upstream projects, each written once."""
