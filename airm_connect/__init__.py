"""Everything that airm-connect knows and does, apart from declaring Pulumi resources."""
