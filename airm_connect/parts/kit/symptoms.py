"""What is wrong with a workload."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from airm_connect.cluster import missing_pods
from airm_connect.cluster.missing_pods import Cause
from airm_connect.cluster.owners import owner_of
from airm_connect.findings.catalogue import fault, skipped
from airm_connect.findings.finding import Finding, Level, few
from airm_connect.kube import workloads
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.manifests import Json, dig, label_of, name_of
from airm_connect.parts.kit import proxy
from airm_connect.parts.kit.verify_context import VerifyContext


def of(context: VerifyContext, deployment: Json, follows: tuple[str, ...] = ()) -> Iterator[Finding]:
    name = name_of(deployment)
    pods = list(context.pods_of(deployment))
    obstacles = list(filter(None, (workloads.pod_obstacle(pod["status"]) for pod in pods)))
    pulling = list(filter(workloads.is_pull_error, obstacles))
    held = held_back(context, {"kind": "Deployment"} | deployment)  # An item of a list has no kind.
    if held and workloads.is_available(deployment):
        yield from (replace(finding, level="warn") for finding in of_missing_pods(held))
    if pulling:
        yield fault("image-pull", f"{name}: {pulling[0]}")
    elif held and not workloads.is_available(deployment):
        yield from of_missing_pods(held, "pod-down")
    elif not workloads.is_available(deployment):
        obstacle = obstacles[0] if obstacles else "it has no pod"
        yield fault("pod-down", f"{name}: {obstacle}", _causes_of(obstacle, follows))
    else:
        for pod in pods:
            yield from _recent_restarts(name, pod, follows)


def held_back(context: VerifyContext, workload: Json) -> list[tuple[Json, Cause]]:
    """Pair a workload with the reason why one of its pods is not created or not scheduled, if there is one."""
    is_by_name = workload["kind"] in ("DaemonSet", "Job", "CronJob")
    pods = pods_named_after(context, workload) if is_by_name else context.pods_of(workload)
    cause = missing_pods.refusal(context.api, workload) or missing_pods.unscheduled(pods)
    return [(workload, cause)] if cause else []


def pods_named_after(context: VerifyContext, workload: Json) -> Iterator[Json]:
    """Find the pods of a DaemonSet or a Job. The GPU Operator's DaemonSets select each other's pods."""
    metadata = workload["metadata"]
    stem = f"{metadata['name']}-"[:58]  # The API server adds five characters to that.
    return (pod for pod in context.pods_in(metadata["namespace"]) if pod["metadata"]["name"][:-5] == stem)


def of_missing_pods(held: Iterable[tuple[Json, Cause]], code: str = "pod-missing") -> Iterator[Finding]:
    """Report each cause once, with the workloads that it holds back."""
    by_fix = defaultdict(list)
    for workload, cause in held:
        by_fix[cause.fix].append((label_of(workload), cause))
    for alike in by_fix.values():
        labels, causes = zip(*alike, strict=True)
        together = causes[0]._replace(retry="; ".join(cause.retry for cause in causes if cause.retry))
        yield replace(fault(code, f"{few(labels)}: {together.evidence}"), fix=together.advice)


def beside(context: VerifyContext, deployments: list[Json]) -> Iterator[Finding]:
    """Check the DaemonSets that were installed with these Deployments."""
    installers = {(deployment["metadata"]["namespace"], owner_of(deployment)) for deployment in deployments}
    for daemon_set in context.view.daemon_sets:
        owner = owner_of(daemon_set)
        if owner.name and (daemon_set["metadata"]["namespace"], owner) in installers:
            for workload, cause in held_back(context, daemon_set | {"kind": "DaemonSet"}):
                # Such a DaemonSet runs on every node, and one that is full need not have a GPU.
                level: Level = "stop" if cause.retry else "warn"
                yield from (replace(finding, level=level) for finding in of_missing_pods([(workload, cause)]))


def of_cron_jobs(context: VerifyContext, deployment: Json | None) -> Iterator[Finding]:
    """Check the CronJobs that were installed with a Deployment, and the Jobs that they have started."""
    try:
        yield from _of_cron_jobs(context, deployment) if deployment else ()
    except ApiError as error:
        if not error.forbidden:
            raise
        yield skipped("these credentials may not list CronJobs and Jobs, which would tell why a heartbeat is missing")


def _of_cron_jobs(context: VerifyContext, deployment: Json) -> Iterator[Finding]:
    def listed(kind: str) -> list[Json]:
        path = missing_pods.COLLECTIONS[kind].format(deployment["metadata"]["namespace"])
        return [obj | {"kind": kind} for obj in context.api.items(path)]

    for cron_job in listed("CronJob"):
        if owner_of(cron_job) != owner_of(deployment):
            continue
        active = {job["name"] for job in dig(cron_job, "status", "active") or ()}
        jobs = [job for job in listed("Job") if job["metadata"]["name"] in active] if active else []
        for workload in jobs or [cron_job]:
            # The next Job takes this one's place, so a command for this one would be of no use.
            held = held_back(context, workload)
            yield from of_missing_pods((cron_job, cause._replace(retry="")) for _, cause in held)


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
