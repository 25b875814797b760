"""Slim lists of the objects that a large cluster has thousands of. Whole, those objects take gigabytes.

msgspec passes over each field that is not named here, which is many times faster than parsing and dropping it.
"""

import sys
from collections.abc import Callable
from typing import Any, TypedDict

import msgspec

from airm_connect.kube.manifests import Json


def _only(*whole: str, **shaped: Any) -> Any:
    """Make the type of an object with these fields. Those in `whole` are kept with all that they hold."""
    return TypedDict("Fields", dict.fromkeys(whole, Any) | shaped, total=False)  # type: ignore[operator]


def _each(shape: Any) -> Any:
    return list[shape] | None


def _reader(shape: Any, finish: Callable[[Json], None]) -> Callable[[bytes], Json]:
    decoder = msgspec.json.Decoder(_only("metadata", items=_each(shape)))

    def read(content: bytes) -> Json:
        page: Json = decoder.decode(content)
        for obj in page["items"] or ():
            finish(obj)
        return page

    return read


def _share_labels(obj: Json) -> None:
    """Intern the labels, which are much the same on every object."""
    if labels := obj["metadata"].get("labels"):
        obj["metadata"]["labels"] = dict(zip(map(sys.intern, labels), map(sys.intern, labels.values()), strict=True))


def _finish_node(node: Json) -> None:
    _share_labels(node)
    node["metadata"]["annotations"] = dict.fromkeys(node["metadata"].get("annotations", ()), "")  # Only keys are read.


def _finish_pod(pod: Json) -> None:
    _share_labels(pod)
    pod["status"]["conditions"] = [unmet for unmet in pod["status"].get("conditions", ()) if unmet["status"] != "True"]


_CONTAINER_STATUSES = _each(
    _only("restartCount", state=_only("waiting"), lastState=_only(terminated=_only("finishedAt", "reason")))
)
nodes = _reader(
    _only(
        metadata=_only("name", "uid", "creationTimestamp", "labels", "annotations"),
        spec=_only("taints", "unschedulable", "podCIDRs"),
        status=_only("capacity", "allocatable", nodeInfo=_only("osImage")),
    ),
    _finish_node,
)
pods = _reader(
    _only(
        metadata=_only("name", "namespace", "labels", "finalizers"),
        spec=_only("nodeName", "schedulerName", containers=_each(_only("name", "ports", resources=_only("limits")))),
        status=_only(
            "phase",
            conditions=_each(_only("type", "status", "reason", "message")),
            containerStatuses=_CONTAINER_STATUSES,
            initContainerStatuses=_CONTAINER_STATUSES,
        ),
    ),
    _finish_pod,
)
endpoint_slices = _reader(
    _only("ports", metadata=_only("name", "namespace", "labels"), endpoints=_each(_only("addresses", "conditions"))),
    _share_labels,
)
