"""A cluster's admission webhooks, and whether something answers them."""

from collections.abc import Iterator
from typing import NamedTuple

from airm_connect.cluster.view import View
from airm_connect.kube.manifests import Json, dig


class AdmissionWebhook(NamedTuple):
    resource: str
    """What `kubectl` calls its configuration's kind."""
    configuration: Json
    spec: Json
    service: tuple[str, str] | None
    """Its namespace and name. None for a webhook at a URL."""
    dead: bool
    """Its Service has no ready pod."""


def of(view: View) -> Iterator[AdmissionWebhook]:
    alive = {
        (each["metadata"]["namespace"], dig(each, "metadata", "labels", "kubernetes.io/service-name"))
        for each in view.endpoint_slices
        if any(dig(endpoint, "conditions", "ready") is not False for endpoint in each.get("endpoints") or ())
    }
    for kind, configurations in (("mutating", view.mutating_webhooks), ("validating", view.validating_webhooks)):
        for configuration in configurations:
            for spec in configuration.get("webhooks") or ():
                named = spec["clientConfig"].get("service")
                service = (named["namespace"], named["name"]) if named else None
                dead = service is not None and service not in alive
                yield AdmissionWebhook(f"{kind}webhookconfiguration", configuration, spec, service, dead)
