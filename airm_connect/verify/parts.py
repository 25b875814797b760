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
from airm_connect.parts.kit.subject import VerifyContext


def check(subject: VerifyContext, part: Part) -> Iterator[Finding]:
    controllers = subject.view.controllers(part.signature)
    mark = subject.view.marked.get(part.key)
    release = subject.view.helm.get(f"{mark.namespace}/{part.name}") if mark else None
    if release and release.status != "deployed":
        # A pod that cannot start is the likelier cause.
        causes = (f"{part.row}/{code}" for code in ("image-pull", "pod-down"))
        yield fault("release-failed", f"Helm calls {release.id} {release.status}", tuple(causes))
    if part.controller and not controllers:
        absent = f"{part.title} is not installed"
        if subject.view.unread:
            absent += f", or runs under a name that only a list of {', '.join(subject.view.unread)} would show"
        yield (
            fault("part-missing", absent, (f"{part.row}/release-failed",))
            if mark or part.verification.required(subject.config)
            else skipped(absent)
        )
        return
    if missing := [api for api in part.signature.apis if not subject.view.serves(api)]:
        yield fault("api-missing", f"{part.title}: {', '.join(missing)} is not served")
    deployments = deployments_of(part, subject.view)
    for deployment in deployments:
        yield from symptoms.of(subject, deployment, part.verification.crash_causes)
    for deployment in part.verification.calling_out(subject.view):
        yield from symptoms.without_proxy(subject, deployment)
    yield from _certificates(subject, deployments)
    yield from _webhooks(subject, deployments)
    running = (evidence.version_of(part.signature, each) for each in controllers)
    yield passed(f"{part.title} {next(running, '')}".strip())


def _certificates(subject: VerifyContext, deployments: list[Json]) -> Iterator[Finding]:
    mounted = {
        (each["metadata"]["namespace"], dig(volume, "secret", "secretName"))
        for each in deployments
        for volume in dig(each, "spec", "template", "spec", "volumes") or ()
    }
    for namespace in sorted({namespace for namespace, _ in mounted}):
        for certificate in subject.api.items(f"/apis/cert-manager.io/v1/namespaces/{namespace}/certificates"):
            if (namespace, secret := certificate["spec"]["secretName"]) not in mounted:
                continue
            ready: Json = next(
                (each for each in dig(certificate, "status", "conditions") or () if each["type"] == "Ready"), {}
            )
            expiry = dig(certificate, "status", "notAfter")
            if ready.get("status") != "True" or (expiry and symptoms.age(expiry) > timedelta()):
                reason = (
                    ready.get("message") if ready.get("status") == "False" else "expired" if ready else "not issued"
                )
            elif not subject.api.metadata(f"/api/v1/namespaces/{namespace}/secrets/{secret}"):
                reason = f"its Secret {secret} is missing"
            else:
                continue
            yield fault("certificate", f"{name_of(certificate)}: {reason}", ("cert-manager",))


def _webhooks(subject: VerifyContext, deployments: list[Json]) -> Iterator[Finding]:
    """A Deployment that is down has been reported, and explains its webhook."""
    if not all(map(workloads.is_available, deployments)):
        return
    homes = {(each["metadata"]["namespace"], owner_of(each)) for each in deployments}
    dead = {
        "/".join(each.service)
        for each in webhooks.of(subject.view)
        if each.dead and each.service and (each.service[0], owner_of(each.configuration)) in homes
    }
    yield from (fault("webhook-down", f"Service {name}") for name in sorted(dead))
