"""Reading Deployments, DaemonSets and pods."""

import re
from collections.abc import Mapping
from functools import cache

from airm_connect.kube.manifests import Json, dig, manifest, merge


def pod_path(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def template(obj: Json) -> Json | None:
    """Return the pod template of a built-in workload."""
    if obj["kind"] not in ("Deployment", "DaemonSet", "StatefulSet", "Job", "CronJob"):
        return None
    found: Json | None = dig(obj, "spec", "template") or dig(obj, "spec", "jobTemplate", "spec", "template")
    return found


def pod_from(workload: Json, namespace: str) -> Json:
    """Make a pod from a workload's template, for a dry run."""
    pod_template = template(workload) or {}
    claims = [claim["metadata"]["name"] for claim in workload["spec"].get("volumeClaimTemplates") or ()]
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
    pod = manifest("v1", "Pod", f"{workload['metadata']['name']}-dry-run", namespace)
    return merge(merge(pod_template, pod), {"spec": {"volumes": pod_template["spec"].get("volumes", []) + volumes}})


def pod_annotations(workload: Json | None) -> Json:
    return dig(workload, "spec", "template", "metadata", "annotations") or {}


def annotating_pods(annotations: Json) -> Json:
    """Return a patch that annotates a workload's pods. A changed annotation restarts them."""
    return {"spec": {"template": {"metadata": {"annotations": annotations}}}}


def is_transient(obj: Json) -> bool:
    """Tell whether the object may be gone once it has run."""
    return obj["kind"] in ("Job", "Pod")


def containers(workload: Json) -> list[Json]:
    return list(workload["spec"]["template"]["spec"]["containers"])


def account(workload: Json) -> tuple[str, str]:
    name = workload["spec"]["template"]["spec"].get("serviceAccountName")
    return workload["metadata"]["namespace"], name or "default"


def tag_of(workload: Json, image: str) -> str | None:
    """Return the tag of the image whose name matches, from any registry. The tag is empty for a bare digest."""
    pattern = rf"(?:.*/)?(?:{image})(?::(?P<tag>[^@/]+))?(?:@.*)?"
    for container in containers(workload):
        if match := re.fullmatch(pattern, container["image"]):
            return match["tag"] or ""
    return None


def variables(workload: Json) -> dict[str, Json]:
    by_name = {}
    for container in containers(workload):
        for entry in container.get("env") or ():
            by_name[entry["name"]] = entry
    return by_name


@cache
def is_gpu(resource: str) -> bool:
    """Tell whether a resource is a GPU, whole or a partition. AMD's Network Operator offers amd.com/nic."""
    return bool(re.fullmatch(r"amd\.com/(gpu\w*|[a-z]px_nps\d+)", resource))


def gpu_count(thousandths: Mapping[str, int]) -> int:
    """Count the GPUs in a list of resources, as `quantities.amounts` gives one."""
    return sum(amount for resource, amount in thousandths.items() if is_gpu(resource)) // 1000


def asks_for_gpu(pod: Json) -> bool:
    for container in pod["spec"]["containers"]:
        for name, count in (dig(container, "resources", "limits") or {}).items():
            if is_gpu(name) and count != "0":
                return True
    return False


def has_ended(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def is_available(deployment: Json) -> bool:
    return bool(dig(deployment, "status", "availableReplicas"))


def is_pull_error(obstacle: str) -> bool:
    return obstacle.startswith(("ImagePull", "ErrImage", "InvalidImage"))


def pod_obstacle(status: Json) -> str | None:
    unmet = [condition for condition in status.get("conditions") or () if condition["status"] != "True"]
    if status.get("phase") == "Succeeded" or not unmet:
        return "Pending" if status.get("phase") == "Pending" else None
    statuses = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    states = [container["state"] for container in statuses]
    waiting = [state["waiting"] for state in states if "waiting" in state]
    cause = (waiting or unmet)[0]
    reason = cause.get("reason") or f"not {unmet[0]['type']}"
    return f"{reason}: {cause['message']}" if cause.get("message") else reason
