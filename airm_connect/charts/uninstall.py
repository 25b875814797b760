"""Uninstalls a Helm release without its hooks. Helm itself gives up at the first request that fails."""

from airm_connect.charts import releases
from airm_connect.charts.installed import Installed
from airm_connect.charts.overlay import is_kept
from airm_connect.errors import ConnectError
from airm_connect.kube import discovery, waiting, workloads
from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import Json, label_of


def release(api: Api, namespace: str, name: str, seconds: float) -> None:
    """Uninstall a release. Its CRDs stay, and so does whatever its manifest tells Helm to keep."""
    latest = releases.latest(api, namespace).get(f"{namespace}/{name}")
    if not latest:
        return
    served = api.served()
    going = {}
    for obj in sorted(Installed(releases.record(api, latest), served).objects, key=_turn):
        if is_kept(obj):
            continue
        if resource := discovery.any_version_of(obj, served):
            going[resource.path_of(obj)] = obj
    for path in going:
        api.delete(path, {"propagationPolicy": "Background"})
    for _ in waiting.polls(seconds):
        going = {path: obj for path, obj in going.items() if api.metadata(path)}
        if not going:
            releases.forget(api, latest.id)
            return
    raise ConnectError(
        f"{label_of(next(iter(going.values())))} has not finished deleting. See its finalizers, and run this again."
    )


def _turn(obj: Json) -> int:
    """Order deletions: webhooks, then the pods that answer them, then the rights that those pods shut down with."""
    if obj["kind"].endswith(("WebhookConfiguration", "APIService")):
        return 0
    return 1 if workloads.template(obj) else 2
