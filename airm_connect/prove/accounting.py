"""The stages that take a workload's GPU use to AIRM: the exporter, the store and AIRM's API."""

import json
from http import HTTPStatus

from airm_connect.airm.login import AirmError
from airm_connect.airm.projects import Projects
from airm_connect.findings.finding import few
from airm_connect.kube.manifests import Json
from airm_connect.parts.forwarder import querying, store
from airm_connect.parts.gpu_operator import exporter, scrapes
from airm_connect.prove.patience import Failure, NotYet
from airm_connect.prove.room import PROOF_LABEL
from airm_connect.prove.running import running
from airm_connect.prove.subject import PROJECT_ID, WORKLOAD_ID, Sighting, holds, label
from airm_connect.series import ACTIVITY, CLUSTER


def attributed(sighting: Sighting, project_id: str = "") -> str:
    """Check the exporter's series. `project_id` is for a pod outside any project's namespace."""
    running(sighting)
    if not sighting.gpu_pods:
        raise Failure("unlabelled", "its pod has lost its request for a GPU", "Find the webhook that removed it.")
    gpus = []
    for pod in sighting.gpu_pods:
        if (label(pod, PROJECT_ID), label(pod, WORKLOAD_ID)) != (
            project_id or sighting.project_id,
            sighting.workload_id,
        ):
            raise Failure("unlabelled", f"pod {pod['metadata']['name']} lacks the id of its project or its workload")
        gpus += _gpus_of(sighting, pod)
    return f"the exporter names the pod, its project and its workload on {few(gpus)}"


def _gpus_of(sighting: Sighting, pod: Json) -> list[str]:
    context, name, node = sighting.subject.context, pod["metadata"]["name"], pod["spec"]["nodeName"]
    scrape = scrapes.scrape(context, node)
    if isinstance(scrape, str):
        raise (Failure if scrape == scrapes.NO_POD else NotYet)("exporter-down", f"{node}: {scrape}")
    if lack := exporter.fault_of(scrape, context.cluster_name):
        raise Failure("exporter-config", f"the exporter on {node} {lack}")
    if gap := exporter.unattributed(pod, scrape):
        raise NotYet("attribution", f"pod {name} {gap}. {exporter.likely_cause(context, node, gap)}")
    active = exporter.naming(pod, scrape.gpus)
    if label(pod, PROOF_LABEL) and len(active) > 1:
        raise NotYet("attribution", f"pod {name} holds one GPU, and is named on {len(active)}")
    sighting.subject.has_activity = bool(active)
    return [f"GPU {series['gpu_id']} of {node}" for series in active or exporter.naming(pod, scrape.holders)]


def stored(sighting: Sighting) -> str:
    running(sighting)
    context = sighting.subject.context
    metric = ACTIVITY if sighting.subject.has_activity else "gpu_used_vram"
    labels = {CLUSTER: context.cluster_name, "project_id": sighting.project_id}
    labels |= {"workload_id": sighting.workload_id}
    series = metric + "{" + ",".join(f"{name}={json.dumps(value)}" for name, value in labels.items()) + "}"
    try:
        counts = querying.counts(context, "hostname", f"count_over_time({series}[{store.freshness(context)}s])")
    except querying.StoreFault as error:
        raise Failure(error.finding.code, error.finding.message) from None
    if missing := {pod["spec"]["nodeName"] for pod in sighting.gpu_pods} - counts.keys():
        raise NotYet("not-stored", f"the store has no fresh {metric} of this workload from {few(missing)}")
    return (
        f"{sum(counts.values())} fresh series of {metric}, with the cluster's name and the project's and workload's ids"
    )


def seen(sighting: Sighting, airm: Projects | None) -> str:
    pods = running(sighting)
    if not airm:
        raise Failure("airm-unset", "AIRM's URL is not known")
    status = _status(sighting, airm)
    if status != "Running" and (status != "Pending" or all(holds(pod, "Ready") for pod in pods)):
        raise NotYet("not-seen", f"its pods run, and AIRM calls it {status}")
    if not sighting.gpu_pods:
        return f"AIRM lists it as {status}"
    if not sighting.subject.has_activity:
        raise Failure("partition-unseen", "AIRM lists it, and counts GPUs by an activity that its partition lacks")
    count = _gpus_in_use(sighting, airm)
    if label(sighting.obj, PROOF_LABEL) and count > 1:
        raise Failure("samples-doubled", f"it holds one GPU, and AIRM counts {count}")
    return f"AIRM lists it as {status}, with {count} GPU{'s' * (count > 1)} in use"


def _status(sighting: Sighting, airm: Projects) -> str:
    try:
        record = airm.workload(sighting.workload_id)
    except AirmError as error:
        if "not accessible" not in error.detail:
            raise
        if any(project["id"] == sighting.project_id for project in airm.joined()):
            record = None  # To a member, AIRM says that of a workload that it does not know.
        else:
            why = f"AIRM shows this login no workload of project {sighting.subject.namespace}. Make it a member"
            raise Failure("airm-unreachable", why) from None
    if not record:
        raise NotYet("not-seen", f"AIRM has no workload {sighting.workload_id}")
    if record["project_id"] != sighting.project_id:
        raise Failure("not-seen", f"AIRM charges it to another project, {record['project_id']}")
    return str(record["status"])


def _gpus_in_use(sighting: Sighting, airm: Projects) -> int:
    try:
        count = airm.gpus_in_use(sighting.workload_id)
    except AirmError as error:
        if error.status != HTTPStatus.INTERNAL_SERVER_ERROR:
            raise
        raise Failure("airm-metrics", "AIRM lists it, and its query of the store fails") from None
    if not count:
        raise NotYet("airm-metrics", "AIRM lists it, with no GPU in use")
    return count
