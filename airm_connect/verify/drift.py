"""Objects that were edited or deleted since they were installed. `pulumi refresh` sees none inside a release."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from kubernetes.utils.quantity import parse_quantity
from pydantic import SecretStr

from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import Finding, few
from airm_connect.kube import discovery, manifests, releases
from airm_connect.kube.manifests import Json, name_of
from airm_connect.kube.owners import owner_of
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.subject import Subject

# What controllers fill in, and the label that Helm overwrites. A Secret's content is never compared.
_NOT_COMPARED = {"status", "caBundle", "stringData", "creationTimestamp", "namespace", "app.kubernetes.io/managed-by"}


def check(subject: Subject, part: Part) -> Iterator[Finding]:
    mark, owners = subject.view.marked.get(part.key), map(owner_of, subject.view.controllers(part.signature))
    names = [f"{mark.namespace}/{part.name}"] if mark else [owner.name for owner in owners if owner.tool == "Helm"]
    if release := subject.view.helm.get(next(iter(names), "")):
        # Each part's check asks whether its CRDs are served.
        objects = manifests.parse_all_but_crds(releases.record(subject.api, release)["manifest"])
        fix = f"helm rollback {release.name} {release.revision} -n {release.namespace} --no-hooks"
        yield from _compare(subject, objects, release.namespace, fix)
    for install in (each for each in subject.installs if each.part is part):
        yield from _compare(subject, install.objects, install.namespace, "pulumi up --refresh")


def _compare(subject: Subject, objects: Iterable[Json], namespace: str, fix: str) -> Iterator[Finding]:
    def change(obj: Json) -> str | None:
        if not (resource := discovery.resource_of(obj, subject.view.served)):
            return None
        live = subject.api.get(resource.path_of(obj, namespace))
        filled_in = {"Secret": "data", "ClusterRole": "rules" if "aggregationRule" in obj else ""}.get(obj["kind"])
        wanted = {key: value for key, value in obj.items() if key != filled_in}
        what = (
            "is deleted" if live is None else next((f"differs at {path}" for path in differences(wanted, live)), None)
        )
        return what and f"{obj['kind']} {name_of(obj)} {what}"

    with ThreadPoolExecutor(4) as pool:
        changes = list(filter(None, pool.map(change, objects)))
    if changes:
        yield fault("drift", f"{few(changes)}. To put it back: {fix}")


def differences(wanted: Any, live: Any, path: str = "") -> Iterator[str]:
    """Where `live` does not hold what is wanted. What the API server or a controller adds is no difference."""
    if isinstance(wanted, dict):
        for key in (key for key in wanted if key not in _NOT_COMPARED):
            yield from differences(wanted[key], manifests.dig(live, key), f"{path}.{key}".lstrip("."))
    elif isinstance(wanted, list) and wanted:
        if not isinstance(live, list) or len(live) != len(wanted):
            yield path
        else:
            yield from (
                found
                for index, pair in enumerate(zip(wanted, live, strict=True))
                for found in differences(*pair, f"{path}[{index}]")
            )
    elif wanted and not isinstance(wanted, SecretStr) and wanted != live:
        with suppress(ValueError, TypeError, ArithmeticError):
            if parse_quantity(wanted) == parse_quantity(live):
                return
        yield path
    elif wanted is False and live:
        yield path
