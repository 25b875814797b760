"""Reading Deployments, DaemonSets and pods."""

import re

from airm_connect.kube.manifests import Json, dig


def pod_path(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def template(obj: Json) -> Json | None:
    """The pod template of a built-in workload."""
    if obj["kind"] not in ("Deployment", "DaemonSet", "StatefulSet", "Job", "CronJob"):
        return None
    found: Json | None = dig(obj, "spec", "template") or dig(obj, "spec", "jobTemplate", "spec", "template")
    return found


def pod_annotations(workload: Json | None) -> Json:
    return dig(workload, "spec", "template", "metadata", "annotations") or {}


def annotating_pods(annotations: Json) -> Json:
    """A patch for a workload, which restarts its pods if it changes one."""
    return {"spec": {"template": {"metadata": {"annotations": annotations}}}}


def is_transient(obj: Json) -> bool:
    """It may well be gone once it has run."""
    return obj["kind"] in ("Job", "Pod")


def containers(workload: Json) -> list[Json]:
    return list(workload["spec"]["template"]["spec"]["containers"])


def account(workload: Json) -> tuple[str, str]:
    name = workload["spec"]["template"]["spec"].get("serviceAccountName")
    return workload["metadata"]["namespace"], name or "default"


def tag_of(workload: Json, image: str) -> str | None:
    """The tag of the image whose name matches, from any registry. Empty if it has only a digest."""
    pattern = rf"(?:.*/)?(?:{image})(?::(?P<tag>[^@/]+))?(?:@.*)?"
    matches = (re.fullmatch(pattern, container["image"]) for container in containers(workload))
    return next((match["tag"] or "" for match in matches if match), None)


def variables(workload: Json) -> dict[str, Json]:
    return {entry["name"]: entry for container in containers(workload) for entry in container.get("env") or ()}


def is_gpu(resource: str) -> bool:
    """Whole, or a partition. AMD's Network Operator offers amd.com/nic."""
    return bool(re.fullmatch(r"amd\.com/(gpu\w*|[a-z]px_nps\d+)", resource))


def asks_for_gpu(pod: Json) -> bool:
    limits = (item for each in pod["spec"]["containers"] for item in (dig(each, "resources", "limits") or {}).items())
    return any(is_gpu(name) and count != "0" for name, count in limits)


def is_available(deployment: Json) -> bool:
    return bool(dig(deployment, "status", "availableReplicas"))


def pod_obstacle(status: Json) -> str | None:
    unmet = [condition for condition in status.get("conditions") or () if condition["status"] != "True"]
    if status.get("phase") == "Succeeded" or not unmet:
        return "Pending" if status.get("phase") == "Pending" else None
    states = [
        each["state"] for each in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    ]
    causes = [state["waiting"] for state in states if "waiting" in state] + unmet
    return ": ".join(filter(None, (causes[0].get("reason") or f"not {unmet[0]['type']}", causes[0].get("message"))))
