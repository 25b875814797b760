"""What is checked of every part: its APIs, Deployments, certificates and webhooks."""

from collections.abc import Iterator
from datetime import timedelta

from airm_connect.cluster import evidence, webhooks
from airm_connect.cluster.owners import owner_of
from airm_connect.findings.catalogue import fault, passed, skipped
from airm_connect.findings.finding import Finding
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.kit import symptoms
from airm_connect.parts.kit.part import Part, deployments_of
from airm_connect.parts.kit.verify_context import VerifyContext


def check(context: VerifyContext, part: Part) -> Iterator[Finding]:
    controllers = context.view.controllers(part.signature)
    mark = context.view.marked.get(part.key)
    release = context.view.helm.get(part.release_at(mark)) if mark else None
    if release and release.status != "deployed":
        # A pod that cannot start is the likelier cause.
        causes = (f"{part.row}/{code}" for code in ("image-pull", "pod-down", "pod-missing"))
        yield fault("release-failed", f"Helm calls {release.id} {release.status}", tuple(causes))
    if part.controller and not controllers:
        yield _absent(context, part, is_marked=bool(mark))
        return
    if missing := [api for api in part.signature.apis if not context.view.serves(api)]:
        yield fault("api-missing", f"{part.title}: {', '.join(missing)} is not served")
    deployments = deployments_of(part, context.view)
    for deployment in deployments:
        yield from symptoms.of(context, deployment, part.verification.crash_causes)
    yield from symptoms.beside(context, deployments)
    for deployment in part.verification.calling_out(context.view):
        yield from symptoms.without_proxy(context, deployment)
    yield from _certificates(context, deployments)
    yield from _webhooks(context, deployments)
    version = evidence.version_of(part.signature, controllers[0]) if controllers else ""
    yield passed(f"{part.title} {version}".strip())


def _absent(context: VerifyContext, part: Part, *, is_marked: bool) -> Finding:
    message = f"{part.title} is not installed"
    if context.view.unread:
        message += f", or runs under a name that only a list of {', '.join(context.view.unread)} would show"
    if is_marked or part.verification.required(context.config):
        return fault("part-missing", message, (f"{part.row}/release-failed",))
    return skipped(message)


def _certificates(context: VerifyContext, deployments: list[Json]) -> Iterator[Finding]:
    mounted = set()
    for deployment in deployments:
        for volume in dig(deployment, "spec", "template", "spec", "volumes") or ():
            mounted.add((deployment["metadata"]["namespace"], dig(volume, "secret", "secretName")))
    for namespace in sorted({namespace for namespace, _ in mounted}):
        for certificate in context.api.items(f"/apis/cert-manager.io/v1/namespaces/{namespace}/certificates"):
            if (namespace, certificate["spec"]["secretName"]) not in mounted:
                continue
            if reason := _certificate_fault(context, namespace, certificate):
                yield fault("certificate", f"{name_of(certificate)}: {reason}", ("cert-manager",))


def _certificate_fault(context: VerifyContext, namespace: str, certificate: Json) -> str:
    """Say why a pod cannot use the Certificate. Empty if it can."""
    conditions = dig(certificate, "status", "conditions") or ()
    ready = next((condition for condition in conditions if condition["type"] == "Ready"), None)
    if not ready:
        return "not issued"
    if ready.get("status") == "False":
        return ready.get("message") or "not ready"
    expiry = dig(certificate, "status", "notAfter")
    if ready.get("status") != "True" or (expiry and symptoms.age(expiry) > timedelta()):
        return "expired"
    secret = certificate["spec"]["secretName"]
    if not context.api.metadata(f"/api/v1/namespaces/{namespace}/secrets/{secret}"):
        return f"its Secret {secret} is missing"
    return ""


def _webhooks(context: VerifyContext, deployments: list[Json]) -> Iterator[Finding]:
    # A Deployment that is down has been reported, and explains its webhook.
    if not all(map(workloads.is_available, deployments)):
        return
    installers = {(deployment["metadata"]["namespace"], owner_of(deployment)) for deployment in deployments}
    dead = set()
    for webhook in webhooks.of(context.view):
        if webhook.dead and webhook.service and (webhook.service[0], owner_of(webhook.configuration)) in installers:
            dead.add("/".join(webhook.service))
    yield from (fault("webhook-down", f"Service {name}") for name in sorted(dead))
