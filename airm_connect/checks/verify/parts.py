"""Each part's APIs, Deployments, certificates and webhooks."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from airm_connect.catalog import versions
from airm_connect.catalog.parts import PARTS, Part
from airm_connect.catalog.signatures import GPU_SUBCHARTS, SIGNATURES, Signature
from airm_connect.checks.verify.catalogue import Observation
from airm_connect.checks.verify.subject import Subject
from airm_connect.cluster import evidence, workloads
from airm_connect.cluster.owners import owner_of
from airm_connect.desired import proxy
from airm_connect.manifests import Json, dig, name_of

_SCHEDULER = "kaiwo-scheduler"
# Each with the first version whose chart passes variables on.
_CALL_OUT = (
    (SIGNATURES["certManager"], None),
    (SIGNATURES["externalSecrets"], None),
    (GPU_SUBCHARTS["kmm"], None),
    (SIGNATURES["aimEngine"], "0.2.5"),
)


def deployments_of(subject: Subject, part: Part) -> list[Json]:
    """Its controllers, and whatever their owner installed beside them."""
    view, signature = subject.view, SIGNATURES[part.key]
    controllers = view.controllers(signature)
    homes = {(each["metadata"]["namespace"], owner) for each in controllers if (owner := owner_of(each)).name}
    found = controllers + view.controllers(Signature(signature.companions, ()))
    if part.key == "agent":  # Its release may be all of AIRM, but only its webhook shares its image.
        images = {container["image"] for each in controllers for container in workloads.containers(each)}
        found += [each for each in view.deployments if workloads.containers(each)[0]["image"] in images]
    else:
        found += [each for each in view.deployments if (each["metadata"]["namespace"], owner_of(each)) in homes]
    if part.key == "gpuOperator":
        found += [each for subchart in GPU_SUBCHARTS.values() for each in view.controllers(subchart)]
    if part.key == "kaiwo":
        found += [each for each in view.deployments if each["metadata"]["name"] == _SCHEDULER]
    return list({name_of(each): each for each in found}.values())


def check(subject: Subject, keys: Iterable[str], follows: tuple[str, ...] = ()) -> Iterator[Observation]:
    """`follows` is what else would keep these parts' pods down."""
    for part in (PARTS[key] for key in keys):
        signature = SIGNATURES[part.key]
        if part.controller and not subject.view.controllers(signature):
            needed = part.key != "externalSecrets" or (subject.config and subject.config.secret_store)
            yield Observation("part-missing" if needed else "skip", f"{part.title} is not installed")
            continue
        if missing := [api for api in signature.apis if not subject.view.serves(api)]:
            yield Observation("api-missing", f"{part.title}: {', '.join(missing)} is not served")
        deployments = deployments_of(subject, part)
        for deployment in deployments:
            yield from workload(subject, deployment, follows)
        yield from _certificates(subject, deployments)
        yield from _webhooks(subject, deployments)
        running = (evidence.version_of(signature, each) for each in subject.view.controllers(signature))
        yield Observation("pass", f"{part.title} {next(running, '')}".strip())


def workload(subject: Subject, deployment: Json, follows: tuple[str, ...] = ()) -> Iterator[Observation]:
    name, pods = name_of(deployment), list(subject.pods_of(deployment))
    obstacles = list(filter(None, (workloads.pod_obstacle(pod["status"]) for pod in pods)))
    if pulling := [
        obstacle for obstacle in obstacles if obstacle.startswith(("ImagePull", "ErrImage", "InvalidImage"))
    ]:
        yield Observation("image-pull", f"{name}: {pulling[0]}")
    elif not workloads.is_available(deployment):
        obstacle = obstacles[0] if obstacles else "it has no pod"
        explained = (
            ("api-missing", *follows)
            if "CrashLoop" in obstacle
            else ("certificate",) * ("ContainerCreating" in obstacle)
        )
        yield Observation("pod-down", f"{name}: {obstacle}", explained)
    else:
        statuses = (status for pod in pods for status in pod["status"].get("containerStatuses", ()))
        for status in statuses:
            ended = dig(status, "lastState", "terminated")
            if ended and _age(ended["finishedAt"]) < timedelta(minutes=15):
                evidence = f"{name}: {status['restartCount']} restarts, the last with {ended.get('reason')}"
                yield Observation("restarts", evidence, ("api-missing", *follows))
    yield from _proxy(subject, deployment)


def _age(moment: str) -> timedelta:
    return datetime.now(UTC) - datetime.fromisoformat(moment)


def _proxy(subject: Subject, deployment: Json) -> Iterator[Observation]:
    calls_out = any(
        deployment in subject.view.controllers(signature)[:1]
        and not versions.older(evidence.version_of(signature, deployment), since)
        for signature, since in _CALL_OUT
    )
    forwarder = deployment["metadata"]["name"].startswith("airm-metrics-forwarder")
    if subject.config and (calls_out or forwarder):
        wanted = {name for name in proxy.environment(subject.config) if name.isupper()}
        if missing := sorted(wanted - workloads.variables(deployment).keys()):
            yield Observation("proxy", f"{name_of(deployment)} lacks {', '.join(missing)}")


def _certificates(subject: Subject, deployments: list[Json]) -> Iterator[Observation]:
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
            if ready.get("status") != "True" or (expiry and _age(expiry) > timedelta()):
                reason = (
                    ready.get("message") if ready.get("status") == "False" else "expired" if ready else "not issued"
                )
            elif not subject.api.metadata(f"/api/v1/namespaces/{namespace}/secrets/{secret}"):
                reason = f"its Secret {secret} is missing"
            else:
                continue
            yield Observation("certificate", f"{name_of(certificate)}: {reason}", ("cert-manager",))


def _webhooks(subject: Subject, deployments: list[Json]) -> Iterator[Observation]:
    """A Deployment that is down has been reported, and explains its webhook."""
    view = subject.view
    if not all(map(workloads.is_available, deployments)):
        return
    homes = {(each["metadata"]["namespace"], owner_of(each)) for each in deployments}
    dead = {
        (service["namespace"], service["name"])
        for configuration in (*view.mutating_webhooks, *view.validating_webhooks)
        for hook in configuration.get("webhooks") or ()
        if (service := hook["clientConfig"].get("service")) and (service["namespace"], owner_of(configuration)) in homes
    } - view.live_services
    yield from (Observation("webhook-down", f"Service {namespace}/{name}") for namespace, name in sorted(dead))


def kaiwo(subject: Subject) -> Iterator[Observation]:
    view = subject.view
    if not view.controllers(SIGNATURES["kaiwo"]):
        return
    if not any(each["metadata"]["name"] == _SCHEDULER for each in view.deployments):
        yield Observation("part-missing", f"{_SCHEDULER} is not installed, so no project pod is scheduled")
    queues = subject.api.get("/apis/kaiwo.silogen.ai/v1alpha1/kaiwoqueueconfigs/kaiwo")
    if not queues or dig(queues, "status", "status") == "FAILED":
        follows = ("kaiwo/pod-down", "kaiwo/image-pull", "kaiwo/api-missing")
        yield Observation("queue-config", "its status is FAILED" if queues else "it does not exist", follows)
