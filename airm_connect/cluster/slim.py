"""Slim copies of the objects that a large cluster has thousands of. Whole, those objects take gigabytes."""

import sys
from typing import Any

from airm_connect.kube.manifests import Json, dig


def node(whole: Json) -> Json:
    metadata, status = whole["metadata"], whole.get("status", {})
    annotations = dict.fromkeys(metadata.get("annotations") or (), "")  # Their keys tell the distribution.
    return _shared(
        {
            "metadata": _only(metadata, "name", "uid", "labels") | {"annotations": annotations},
            "spec": _only(whole.get("spec", {}), "taints", "unschedulable", "podCIDRs"),
            "status": _only(status, "capacity", "allocatable")
            | {"nodeInfo": _only(status.get("nodeInfo", {}), "osImage")},
        }
    )


def pod(whole: Json) -> Json:
    def container(spec: Json) -> Json:
        return _only(spec, "name", "ports") | {"resources": _only(spec.get("resources", {}), "limits")}

    def state(status: Json) -> Json:
        ended = dig(status, "lastState", "terminated")
        last = {"lastState": {"terminated": _only(ended, "finishedAt", "reason")}} if ended else {}
        return {"restartCount": status["restartCount"], "state": _only(status["state"], "waiting"), **last}

    spec, status = whole["spec"], whole["status"]
    states = {
        key: list(map(state, status[key])) for key in ("initContainerStatuses", "containerStatuses") if key in status
    }
    unmet = [
        _only(condition, "type", "status", "reason", "message")
        for condition in status.get("conditions", ())
        if condition["status"] != "True"
    ]
    return _shared(
        {
            "metadata": _only(whole["metadata"], "name", "namespace", "labels", "finalizers"),
            "spec": _only(spec, "nodeName", "schedulerName") | {"containers": list(map(container, spec["containers"]))},
            "status": _only(status, "phase") | states | {"conditions": unmet},
        }
    )


def endpoint_slice(whole: Json) -> Json:
    endpoints = [_only(endpoint, "addresses", "conditions") for endpoint in whole.get("endpoints") or ()]
    metadata = _only(whole["metadata"], "name", "namespace", "labels")
    return _shared(_only(whole, "ports") | {"metadata": metadata, "endpoints": endpoints})


def _only(data: Json, *keys: str) -> Json:
    return {key: data[key] for key in keys if key in data}


def _shared(obj: Json) -> Json:
    """Intern the object's text, most of which is the same in every object."""

    def interned(data: Any) -> Any:
        if isinstance(data, dict):
            return {sys.intern(key): interned(value) for key, value in data.items()}
        if isinstance(data, list):
            return list(map(interned, data))
        return sys.intern(data) if isinstance(data, str) else data

    return dict(interned(obj))
