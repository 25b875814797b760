"""The Kubernetes objects that a step makes."""

from collections.abc import Iterator
from pathlib import Path

from airm_connect.charts import contents
from airm_connect.kube.manifests import Json, merge
from airm_connect.plan.steps import Bundle, Manifest, Namespace, Object, Release, Step


def of(step: Step, project: Path) -> Iterator[Json]:
    """A release's hold its install and upgrade hooks, and the fields that we set on its Deployment."""
    install = step.install
    match step:
        case Namespace():
            yield step.body
        case Bundle():
            crds = contents.crds(project / step.file, install.namespace, install.skipped_crd_groups)
            yield from map(install.labelled, crds)
        case Manifest():
            yield from contents.controller(project / step.file, install)
        case Release():
            for obj in contents.controller(project / step.file, install):
                yield with_restart(obj, install.restarts)
            yield from contents.hooks(project / step.file, install)
        case Object():
            yield step.body


def with_restart(obj: Json, fields: Json | None) -> Json:
    if fields and (obj["kind"], obj["metadata"]["name"]) == (fields["kind"], fields["metadata"]["name"]):
        return merge(obj, fields)
    return obj
