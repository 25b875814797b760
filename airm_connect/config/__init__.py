"""Stack config, as people type it, turned into frozen models. Nothing here imports Pulumi."""
