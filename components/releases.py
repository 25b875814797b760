"""What keeps secret text, the stack's and others', out of a Helm release's plain state."""

import shlex
from pathlib import Path

import pulumi

from airm_connect.charts import secret_patches, staging
from airm_connect.kube.patches import secret_texts
from airm_connect.plan import steps

SECRET_OUTPUTS = ["values"]
"""A refresh reads the values back from Helm's record, with whatever someone's `helm upgrade` has set."""


def post_renderer(step: steps.ReleaseStep, project: Path) -> str | None:
    """Return the step's own, or a launcher for it that knows where this run serves the patches' secret text."""
    patches = step.install.patches
    if not (step.post_renderer and secret_texts(patches)):
        return step.post_renderer
    # Beside the stack's chart: stacks share a post-renderer, but not their secrets.
    launcher = step.file.with_name(f"{step.install.part.name}-{Path(step.post_renderer).name}")
    if not pulumi.runtime.is_dry_run():  # A preview runs no post-renderer, and may run beside an `up`.
        address = shlex.quote(secret_patches.serve(patches))
        script = f"#!/bin/sh\n{secret_patches.VARIABLE}={address} exec {shlex.quote(step.post_renderer)}\n"
        staging.write(project / launcher, script.encode(), mode=0o755)
    return str(launcher)
