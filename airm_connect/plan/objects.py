"""The Kubernetes objects that a step makes."""

from collections.abc import Iterator
from pathlib import Path

from airm_connect.charts import contents
from airm_connect.kube.manifests import Json, merge
from airm_connect.plan.steps import CrdBundleStep, NamespaceStep, ObjectGroupStep, ObjectStep, ReleaseStep, Step


def of(step: Step, project: Path) -> Iterator[Json]:
    """A release's hold its install and upgrade hooks, and the fields that we set on its Deployment."""
    install = step.install
    match step:
        case NamespaceStep():
            yield step.body
        case CrdBundleStep():
            crds = contents.crds(project / step.file, install.namespace, install.skipped_crd_groups)
            yield from map(install.labelled, crds)
        case ObjectGroupStep():
            yield from contents.controller(project / step.file, install)
        case ReleaseStep():
            for obj in contents.controller(project / step.file, install):
                yield with_restart(obj, install.restarts)
            yield from contents.hooks(project / step.file, install)
        case ObjectStep():
            yield step.body


def with_restart(obj: Json, fields: Json | None) -> Json:
    if fields and (obj["kind"], obj["metadata"]["name"]) == (fields["kind"], fields["metadata"]["name"]):
        return merge(obj, fields)
    return obj
