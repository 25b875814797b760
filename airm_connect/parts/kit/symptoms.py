"""What is wrong with a Deployment or a StatefulSet."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import Finding
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.kit import proxy
from airm_connect.parts.kit.subject import VerifyContext


def of(subject: VerifyContext, deployment: Json, follows: tuple[str, ...] = ()) -> Iterator[Finding]:
    name, pods = name_of(deployment), list(subject.pods_of(deployment))
    obstacles = list(filter(None, (workloads.pod_obstacle(pod["status"]) for pod in pods)))
    if pulling := [
        obstacle for obstacle in obstacles if obstacle.startswith(("ImagePull", "ErrImage", "InvalidImage"))
    ]:
        yield fault("image-pull", f"{name}: {pulling[0]}")
    elif not workloads.is_available(deployment):
        obstacle = obstacles[0] if obstacles else "it has no pod"
        explained: tuple[str, ...] = ()
        if "CrashLoop" in obstacle:
            explained = ("api-missing", *follows)
        elif "ContainerCreating" in obstacle:
            explained = ("certificate",)
        yield fault("pod-down", f"{name}: {obstacle}", explained)
    else:
        statuses = (status for pod in pods for status in pod["status"].get("containerStatuses", ()))
        for status in statuses:
            ended = dig(status, "lastState", "terminated")
            if ended and age(ended["finishedAt"]) < timedelta(minutes=15):
                evidence = f"{name}: {status['restartCount']} restarts, the last with {ended.get('reason')}"
                yield fault("restarts", evidence, ("api-missing", *follows))


def age(moment: str) -> timedelta:
    return datetime.now(UTC) - datetime.fromisoformat(moment)


def without_proxy(subject: VerifyContext, deployment: Json) -> Iterator[Finding]:
    wanted = {name for name in proxy.environment(subject.config) if name.isupper()} if subject.config else set()
    if missing := sorted(wanted - workloads.variables(deployment).keys()):
        yield fault("proxy", f"{name_of(deployment)} lacks {', '.join(missing)}")
