"""All that airm-connect knows and does, apart from declaring Pulumi resources. docs/api.md says what is public."""

from airm_connect import moved

moved.install()
