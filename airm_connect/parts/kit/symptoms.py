"""What is wrong with a Deployment or a StatefulSet."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import Finding
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.kit import proxy
from airm_connect.parts.kit.verify_context import VerifyContext


def of(context: VerifyContext, deployment: Json, follows: tuple[str, ...] = ()) -> Iterator[Finding]:
    name = name_of(deployment)
    pods = list(context.pods_of(deployment))
    obstacles = list(filter(None, (workloads.pod_obstacle(pod["status"]) for pod in pods)))
    pulling = [obstacle for obstacle in obstacles if obstacle.startswith(("ImagePull", "ErrImage", "InvalidImage"))]
    if pulling:
        yield fault("image-pull", f"{name}: {pulling[0]}")
    elif not workloads.is_available(deployment):
        obstacle = obstacles[0] if obstacles else "it has no pod"
        yield fault("pod-down", f"{name}: {obstacle}", _causes_of(obstacle, follows))
    else:
        for pod in pods:
            yield from _recent_restarts(name, pod, follows)


def _causes_of(obstacle: str, crash_causes: tuple[str, ...]) -> tuple[str, ...]:
    if "CrashLoop" in obstacle:
        return ("api-missing", *crash_causes)
    if "ContainerCreating" in obstacle:
        return ("certificate",)
    return ()


def _recent_restarts(name: str, pod: Json, crash_causes: tuple[str, ...]) -> Iterator[Finding]:
    for status in pod["status"].get("containerStatuses", ()):
        ended = dig(status, "lastState", "terminated")
        if ended and age(ended["finishedAt"]) < timedelta(minutes=15):
            evidence = f"{name}: {status['restartCount']} restarts, the last with {ended.get('reason')}"
            yield fault("restarts", evidence, ("api-missing", *crash_causes))


def age(moment: str) -> timedelta:
    return datetime.now(UTC) - datetime.fromisoformat(moment)


def without_proxy(context: VerifyContext, deployment: Json) -> Iterator[Finding]:
    wanted = {name for name in proxy.environment(context.config) if name.isupper()} if context.config else set()
    if missing := sorted(wanted - workloads.variables(deployment).keys()):
        yield fault("proxy", f"{name_of(deployment)} lacks {', '.join(missing)}")
