"""A cluster's admission webhooks, and whether something answers them."""

from collections.abc import Iterator
from typing import NamedTuple

from airm_connect.cluster.view import View
from airm_connect.kube.manifests import Json, dig


class AdmissionWebhook(NamedTuple):
    resource: str
    """The name that `kubectl` has for the configuration's kind."""
    configuration: Json
    spec: Json
    service: tuple[str, str] | None
    """The Service's namespace and name. None for a webhook at a URL."""
    dead: bool
    """Whether the Service has no ready pod."""


def of(view: View) -> Iterator[AdmissionWebhook]:
    alive = {_service_of(endpoint_slice) for endpoint_slice in view.endpoint_slices if _is_ready(endpoint_slice)}
    for kind, configurations in (("mutating", view.mutating_webhooks), ("validating", view.validating_webhooks)):
        for configuration in configurations:
            for spec in configuration.get("webhooks") or ():
                named = spec["clientConfig"].get("service")
                service = (named["namespace"], named["name"]) if named else None
                dead = service is not None and service not in alive
                yield AdmissionWebhook(f"{kind}webhookconfiguration", configuration, spec, service, dead)


def _service_of(endpoint_slice: Json) -> tuple[str, str | None]:
    metadata = endpoint_slice["metadata"]
    return metadata["namespace"], dig(metadata, "labels", "kubernetes.io/service-name")


def _is_ready(endpoint_slice: Json) -> bool:
    endpoints = endpoint_slice.get("endpoints") or ()
    return any(dig(endpoint, "conditions", "ready") is not False for endpoint in endpoints)
