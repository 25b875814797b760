"""What is checked of every part: its APIs, Deployments, certificates, scope and webhooks."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from airm_connect.changes import drift
from airm_connect.cluster import evidence
from airm_connect.findings.catalogue import fault, passed, skipped
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.kit import fitness, symptoms
from airm_connect.parts.kit.part import Part, deployments_of
from airm_connect.parts.kit.record import Record
from airm_connect.parts.kit.verify_context import VerifyContext


def check(context: VerifyContext, part: Part) -> Iterator[Finding]:
    controllers = context.view.controllers(part.signature)
    is_marked = part.key in context.view.marked
    release = drift.our_release(context.view, part)
    if release and release.status != "deployed":
        # A pod that cannot start is the likelier cause.
        causes = (f"{part.row}/{code}" for code in ("image-pull", "pod-down", "pod-missing"))
        yield fault("release-failed", f"Helm calls {release.id} {release.status}", tuple(causes))
    if part.controller and not controllers:
        yield _absent(context, part, is_marked=is_marked)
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
    yield from _fitness(context, part, is_marked=is_marked)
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
    if ready.get("status") != "True":
        return ready.get("message") or "not ready"
    expiry = dig(certificate, "status", "notAfter")
    if expiry and symptoms.age(expiry) > timedelta():
        return "expired"
    secret = certificate["spec"]["secretName"]
    if not context.api.metadata(f"/api/v1/namespaces/{namespace}/secrets/{secret}"):
        return f"its Secret {secret} is missing"
    return ""


def _fitness(context: VerifyContext, part: Part, *, is_marked: bool) -> Iterator[Finding]:
    record = context.last_applied.record if context.last_applied else Record()
    relied_on = is_marked or record.part(part.key).reused or part.verification.required(context.config)
    for found in (*fitness.of_settings(part, context.view, context.config), *fitness.of_webhooks(part, context.view)):
        # A cluster may do without an optional part, so a copy that nobody relies on fails nothing.
        level = "warn" if found.level == "stop" and not relied_on else found.level
        follows = ("cert-manager", f"{part.row}/certificate") if found.code == "webhook-untrusted" else ()
        yield replace(found, level=level, follows=follows)
    if part.controller and context.view.roles_unread:
        yield fault("job-unchecked", f"{part.title}: its roles cannot be listed, so its scope is not known")
