"""What depends on Kueue, and the finalizers that only Kueue would let go."""

from collections.abc import Iterator

from airm_connect.cluster.view import View
from airm_connect.findings.consent import Loss
from airm_connect.findings.finding import Finding, few
from airm_connect.kube.manifests import Json, label_of, name_of
from airm_connect.parts.kaiwo import queues
from airm_connect.parts.kit.finalizers import Finalizers
from airm_connect.parts.kit.part import stranded
from airm_connect.parts.kit.spec import PartSpec

GROUP = "kueue.x-k8s.io"
_QUEUE_RESOURCES = ("clusterqueues", "resourceflavors", "topologies", "admissionchecks")
FINALIZERS = Finalizers(
    frozenset((f"{GROUP}/managed", f"{GROUP}/resource-in-use")),
    {"": ("pods",), GROUP: ("workloads", *_QUEUE_RESOURCES)},
    lambda api, namespace: api.items(
        f"/api/v1/namespaces/{namespace}/pods", labelSelector="app.kubernetes.io/name=kueue"
    ),
)


def dependants(part: PartSpec, view: View, unowned: list[Json]) -> Iterator[Loss]:
    """List the site's own queues, the queues of AIRM's projects, and the work that Kueue holds."""
    listed = queues.listed(view.get(queues.QUEUE_CONFIG))
    objects = [obj for obj in unowned if (obj["kind"], name_of(obj)) not in listed]
    held = _held(view, *_QUEUE_RESOURCES)
    # Kaiwo's catch-all queue is on every cluster, however idle.
    if any(obj["kind"] == "ClusterQueue" and name_of(obj) != "kaiwo" for obj in held):
        objects += held
    yield from stranded(part, list({label_of(obj): obj for obj in objects}.values()))
    pods: list[Json] = [pod | {"kind": "Pod"} for pod in view.pods if FINALIZERS.hold(pod["metadata"])]
    if work := pods + _held(view, "workloads"):
        namespaces = {obj["metadata"]["namespace"] for obj in work}
        yield Loss(
            f"the queued or running work {few(list(map(label_of, work)))}", f"{GROUP}/managed", "held", namespaces
        )


def released(part: PartSpec, view: View) -> Iterator[Finding]:
    if held := _held(view, *_QUEUE_RESOURCES):
        message = f"Its removal clears its finalizers, also on {few(list(map(label_of, held)))}."
        yield Finding("ok", part.title, message, code="finalizers")


def _held(view: View, *plurals: str) -> list[Json]:
    objects = [obj for plural in plurals for obj in view.objects_of(f"{plural}.{GROUP}")]
    return [obj for obj in objects if FINALIZERS.hold(obj["metadata"])]
