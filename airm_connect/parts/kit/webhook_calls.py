"""Whether the API server can call a part's webhooks. A ready pod proves neither a route to the pod nor trust in it."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterator
from http import HTTPStatus

from airm_connect.cluster import webhooks
from airm_connect.cluster.owners import owner_of
from airm_connect.cluster.signature import DryRunSample, Signature
from airm_connect.cluster.view import View
from airm_connect.cluster.webhooks import AdmissionWebhook
from airm_connect.errors import Unreachable
from airm_connect.findings.catalogue import fault, passed
from airm_connect.findings.finding import Finding
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.discovery import Resource
from airm_connect.kube.manifests import Json, dig, selects

_SECONDS = 12
"""The wait for a dry run: just over a webhook's usual timeout, after which the API server names the webhook."""
_ANSWERED = passed("the webhook has answered a dry run")
_INJECT_FROM = "cert-manager.io/inject-ca-from"


def check(view: View, signatures: tuple[Signature, ...], deployments: list[Json]) -> Iterator[Finding]:
    """Try each Service behind the webhooks of these Deployments: with a dry run or, failing that, by reading."""
    by_service: dict[str, list[AdmissionWebhook]] = defaultdict(list)
    for hook in _hooks_of(view, signatures, deployments):
        by_service[f"Service {'/'.join(hook.service)}" if hook.service else hook.spec["name"]].append(hook)
    samples = [signature.sample for signature in signatures if signature.sample and view.server.dry_runs]
    for name, hooks in by_service.items():
        # A webhook that fails open blocks nothing, and no dry run shows its failure.
        closed = [hook for hook in hooks if hook.spec.get("failurePolicy") != "Ignore"]
        if hooks[0].dead:
            yield fault("webhook-down", name)
        elif closed:
            verdicts = (_dry_run(view, name, closed, sample) for sample in samples)
            found = next(filter(None, verdicts), None) or _by_reading(view, name, closed, deployments)
            if found is not _ANSWERED:
                yield found


def _hooks_of(view: View, signatures: tuple[Signature, ...], deployments: list[Json]) -> Iterator[AdmissionWebhook]:
    homes = {deployment["metadata"]["namespace"] for deployment in deployments}
    installers = {(deployment["metadata"]["namespace"], owner_of(deployment)) for deployment in deployments}
    hooks = list(webhooks.of(view))
    near = {hook.service for hook in hooks if hook.service and hook.service[0] in homes}
    ours = {service for service in near if _behind(view.fetch("services", *service), deployments)}
    for hook in hooks:
        is_named = any(re.fullmatch(signature.webhooks or "", hook.spec["name"]) for signature in signatures)
        # A Service that is gone, or selects nothing, is known only by who installed its webhook.
        is_orphan = hook.dead and hook.service and (hook.service[0], owner_of(hook.configuration)) in installers
        if is_named or is_orphan or hook.service in ours:
            yield hook


def _behind(service: Json | None, deployments: list[Json]) -> list[Json]:
    selector = dig(service, "spec", "selector")
    return [
        deployment
        for deployment in deployments
        if selector
        and deployment["metadata"]["namespace"] == dig(service, "metadata", "namespace")
        and selects({"matchLabels": selector}, dig(deployment, "spec", "template", "metadata", "labels") or {})
    ]


def _dry_run(view: View, name: str, hooks: list[AdmissionWebhook], sample: DryRunSample) -> Finding | None:
    """Create the sample in a dry run. Return None if that says nothing of these webhooks."""
    resource = sample.resource_in(view.served)
    if not resource:
        return None
    for namespace in _namespaces_that_call(view, hooks, resource)[:2]:
        path = resource.path(namespace=namespace if resource.namespaced else None)
        tried = f"the dry run of one {resource.kind}"
        try:
            query = {"dryRun": "All", "timeout": f"{_SECONDS}s"}
            view.server.api.request("POST", path, sample.as_object(resource), query=query)
        except ApiError as error:
            if error.status == HTTPStatus.GATEWAY_TIMEOUT:
                return fault("webhook-unreachable", f"{name}: {tried} got no answer in {_SECONDS} s")
            if any(_has_failed(hook, error.reason) for hook in hooks):
                cause = re.sub(r'.*failed to call webhook: (Post "[^"]*": )?', "", error.reason)
                code = "webhook-untrusted" if re.search("x509|root certificates", cause) else "webhook-unreachable"
                return fault(code, f"{name}: {tried} fails: {cause}")
            if not _has_answered(hooks, resource, error):
                continue
        return _ANSWERED
    return None


def _has_failed(hook: AdmissionWebhook, failure: str) -> bool:
    # The name is not enough: Kueue and AppWrapper both have a mappwrapper.kb.io.
    is_other = hook.service and "https://" in failure and f"//{hook.service[1]}.{hook.service[0]}." not in failure
    return f'failed calling webhook "{hook.spec["name"]}"' in failure and not is_other


def _has_answered(hooks: list[AdmissionWebhook], resource: Resource, error: ApiError) -> bool:
    """Tell whether a refusal comes from the webhook, or from the schema, which is checked after a mutating webhook."""
    if any(f'webhook "{hook.spec["name"]}" denied' in error.reason for hook in hooks):
        return True
    mutates = any(hook.resource.startswith("mutating") and _covers(hook.spec, resource) for hook in hooks)
    return mutates and error.status == HTTPStatus.UNPROCESSABLE_ENTITY


def _namespaces_that_call(view: View, hooks: list[AdmissionWebhook], resource: Resource) -> list[str]:
    """List the namespaces in which creating the resource calls one of the webhooks, `default` first."""
    selectors = [hook.spec.get("namespaceSelector") for hook in hooks if _covers(hook.spec, resource)]
    names = []
    for namespace in view.namespaces:
        metadata = namespace["metadata"]
        is_selected = any(selects(selector, metadata.get("labels") or {}) for selector in selectors)
        if is_selected and "deletionTimestamp" not in metadata:
            names.append(metadata["name"])
    return sorted(names, key=lambda name: name != "default")


def _covers(hook: Json, resource: Resource) -> bool:
    if hook.get("matchConditions") or not selects(hook.get("objectSelector"), {}):
        return False
    return any(
        {"*", "CREATE"} & set(rule["operations"])
        and {"*", resource.group} & set(rule["apiGroups"])
        and {"*", "*/*", resource.plural} & set(rule["resources"])
        for rule in hook.get("rules") or ()
    )


def _by_reading(view: View, name: str, hooks: list[AdmissionWebhook], deployments: list[Json]) -> Finding:
    """Compare the CAs, and have the API server open a connection to the pod."""
    service = view.fetch("services", *hooks[0].service) if hooks[0].service else None
    if not (service and (path := _proxy_path(view, service, hooks[0]))):
        return fault("job-unchecked", f"{name}: no dry run has called the webhook, and it has no pod to try")
    for hook in {hook.configuration["metadata"]["name"]: hook for hook in hooks}.values():
        if doubt := _distrust(view, hook, _behind(service, deployments)):
            return fault("webhook-untrusted", f"{hook.resource} {hook.configuration['metadata']['name']} {doubt}")
    try:
        view.server.api.text(path)
    except Unreachable:
        return fault("webhook-unreachable", f"{name}: the API server's proxy gets no answer from the pod")
    except ApiError as error:  # Any answer of the pod's own will do, and most are a 404.
        if "error trying to reach service" in error.reason:
            return fault("webhook-unreachable", f"{name}: {error.reason}")
        if 'cannot get resource "pods/proxy"' in error.reason:
            return fault("job-unchecked", f"{name}: no dry run has called the webhook, and pods/proxy is forbidden")
    return passed(f"{name} answers the API server's proxy (no dry run has called the webhook)")


def _proxy_path(view: View, service: Json, hook: AdmissionWebhook) -> str:
    """Return the API server's proxy to a ready pod's webhook port, or an empty text."""
    number = hook.spec["clientConfig"]["service"].get("port", 443)
    names = [port.get("name", "") for port in service["spec"].get("ports", ()) if port["port"] == number]
    namespace, name = service["metadata"]["namespace"], service["metadata"]["name"]
    slices = f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
    for found in view.items(slices, labelSelector=f"kubernetes.io/service-name={name}"):
        ports = [port["port"] for port in found.get("ports") or () if port.get("name", "") in names]
        for endpoint in found.get("endpoints") or ():
            if ports and "targetRef" in endpoint and dig(endpoint, "conditions", "ready") is not False:
                return f"/api/v1/namespaces/{namespace}/pods/https:{endpoint['targetRef']['name']}:{ports[0]}/proxy/"
    return ""


def _distrust(view: View, hook: AdmissionWebhook, deployments: list[Json]) -> str:
    """Say why a webhook's caBundle cannot vouch for its pod. Empty if it can."""
    annotations = dig(hook.configuration, "metadata", "annotations") or {}
    bundle = base64.b64decode(hook.spec["clientConfig"].get("caBundle") or "")
    if not bundle:  # Without one, the API server goes by its machine's CAs.
        return "has no caBundle injected" if any(key.startswith(_INJECT_FROM) for key in annotations) else ""
    secrets = [annotations.get(f"{_INJECT_FROM}-secret", "").partition("/")[::2]]
    for deployment in deployments:
        volumes = dig(deployment, "spec", "template", "spec", "volumes") or ()
        secrets += [(deployment["metadata"]["namespace"], dig(volume, "secret", "secretName")) for volume in volumes]
    encoded = (dig(view.fetch("secrets", *secret), "data", "ca.crt") for secret in secrets if all(secret))
    authorities = [base64.b64decode(authority).strip() for authority in encoded if authority]
    is_stale = authorities and not any(authority in bundle for authority in authorities)
    return "has a caBundle without the CA of its pod's certificate" if is_stale else ""
