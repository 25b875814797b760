"""A step's Helm release, with no secret text in its plain state."""

import shlex
from datetime import UTC, datetime
from pathlib import Path

import pulumi
import pulumi_kubernetes as k8s

from airm_connect.charts import secret_patches, staging
from airm_connect.kube.patches import secret_texts
from airm_connect.plan import steps

from .objects import as_input


def declare(
    name: str, step: steps.ReleaseStep, project: Path, options: pulumi.ResourceOptions, *, resume: str, again: bool
) -> k8s.helm.v3.Release:
    install = step.install
    # Pulumi compares inputs, not Helm's status. So a new description makes it act, and is ignored
    # from then on; `replace` lets an install go over a release that the state does not know.
    own = pulumi.ResourceOptions(
        retain_on_delete=True,  # `Ownership` uninstalls the release, without its hooks.
        # A refresh reads the values back from Helm's record, with whatever someone's `helm upgrade` has set.
        additional_secret_outputs=["values"],
        ignore_changes=[
            # No reason to upgrade a release that was installed without these.
            "disableOpenapiValidation",
            "disableWebhooks",
            *(() if resume or again else ["description"]),
            *(() if resume else ["replace"]),
        ],
        replace_on_changes=["description"] if resume == "reinstall" else [],
    )
    return k8s.helm.v3.Release(
        name,
        name=install.release_name,
        namespace=install.namespace,
        chart=str(step.file),
        values=as_input(install.values),
        allow_null_values=True,  # Or empty lists are dropped.
        reset_values=True,  # Or Helm reuses the last values when there are none.
        skip_crds=install.part.crds is not None,
        # Where the server validates fields itself, Helm parses its schema for each object and checks nothing.
        disable_openapi_validation=True,
        # Despite their names, every hook of an install, and of an upgrade.
        disable_webhooks="install" not in install.hooks or None,
        disable_crd_hooks="upgrade" not in install.hooks or None,
        postrender=launcher(step, project),
        timeout=install.settings.timeout_seconds,
        max_history=10,
        description=f"Resumed at {datetime.now(UTC):%FT%TZ}" if resume or again else None,
        replace=bool(resume) or None,
        opts=options.merge(own),
    )


def revision(release: k8s.helm.v3.Release) -> pulumi.Output[int | None]:
    return release.status.apply(lambda status: status.revision if status else None)  # A user's mocks give no status.


def launcher(step: steps.ReleaseStep, project: Path) -> str | None:
    """Return the step's post-renderer, or a launcher for it that knows where the patches' secret text is served."""
    patches = step.install.patches
    if not (step.post_renderer and secret_texts(patches)):
        return step.post_renderer
    # Beside the stack's chart: stacks share a post-renderer, but not their secrets.
    path = step.file.with_name(f"{step.install.part.name}-{Path(step.post_renderer).name}")
    if not pulumi.runtime.is_dry_run():  # A preview runs no post-renderer, and may run beside an `up`.
        address = shlex.quote(secret_patches.serve(patches))
        script = f"#!/bin/sh\n{secret_patches.VARIABLE}={address} exec {shlex.quote(step.post_renderer)}\n"
        staging.write(project / path, script.encode(), mode=0o755)
    return str(path)
