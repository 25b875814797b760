"""Objects that were edited or deleted since they were installed. `pulumi refresh` sees none inside a release."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from kubernetes.utils.quantity import parse_quantity
from pydantic import SecretStr

from airm_connect import manifests
from airm_connect.catalog.parts import PARTS
from airm_connect.catalog.signatures import SIGNATURES
from airm_connect.checks.verify.catalogue import Observation, few
from airm_connect.checks.verify.subject import Subject
from airm_connect.cluster import discovery, releases
from airm_connect.cluster.owners import owner_of
from airm_connect.desired import metrics, stack
from airm_connect.manifests import Json, name_of

# What controllers fill in, and the label that Helm overwrites. A Secret's content is never compared.
_NOT_COMPARED = {"status", "caBundle", "stringData", "creationTimestamp", "namespace", "app.kubernetes.io/managed-by"}


def of_parts(subject: Subject, keys: Iterable[str]) -> Iterator[Observation]:
    installs = stack.installs(subject.config, device_config_only=subject.device_config_only) if subject.config else []
    for key in keys:
        mark, owners = subject.view.marked.get(key), map(owner_of, subject.view.controllers(SIGNATURES[key]))
        names = (
            [f"{mark.namespace}/{PARTS[key].name}"]
            if mark
            else [owner.name for owner in owners if owner.tool == "Helm"]
        )
        if release := subject.view.helm.get(next(iter(names), "")):
            # Each part's check asks whether its CRDs are served.
            installed = releases.record(subject.api, release)["manifest"]
            objects = manifests.parse_all_but_crds(installed)
            fix = f"helm rollback {release.name} {release.revision} -n {release.namespace} --no-hooks"
            yield from _compare(subject, objects, release.namespace, fix)
        for install in (each for each in installs if each.part.key == key):
            yield from _compare(subject, install.objects, install.namespace, "pulumi up --refresh")


def of_metrics(subject: Subject) -> Iterator[Observation]:
    if (config := subject.config) and config.metrics.forwarder != "vector":  # Its DaemonSets follow the cluster.
        objects = metrics.objects(config.metrics, metrics.with_any_password(config), config, stack.exporters(config))
        yield from _compare(subject, objects, config.metrics.namespace, "pulumi up --refresh")


def _compare(subject: Subject, objects: Iterable[Json], namespace: str, fix: str) -> Iterator[Observation]:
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
        yield Observation("drift", f"{few(changes)}. To put it back: {fix}")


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
