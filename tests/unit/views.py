"""Cluster states, built by hand."""

import base64
import gzip
import json
from pathlib import Path

from airm_connect.charts.releases import Release
from airm_connect.charts.staging import Staging
from airm_connect.cluster.marks import Mark
from airm_connect.cluster.view import View
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.discovery import Resource
from airm_connect.kube.manifests import manifest, merge
from airm_connect.parts.kit.checks import Input
from airm_connect.parts.registry import PARTS
from airm_connect.preflight import assess as preflight
from tests.support import config

ARGO = {"annotations": {"argocd.argoproj.io/tracking-id": "app:apps/Deployment:a/b"}}
BY_PULUMI = {"metadata": {"uid": "u", "managedFields": [{"manager": "pulumi-kubernetes-1"}]}}


class Objects(dict):
    """Stands in for the API's single reads: what is at each path. An exception there is raised."""

    def get(self, path):
        if isinstance(found := super().get(path), Exception):
            raise found
        return found

    def request(self, *_, **__):
        raise ApiError(503, "no dry runs here")

    def items(self, path, **query):
        return self.get(path) or [self[key] for key in self if key.rpartition("/")[0] == path]


def view(objects=None, **fields):
    namespaces = [{"metadata": {"name": "kube-system", "uid": "uid"}}]
    records = {release.path: helm_record(release) for release in fields.get("helm", {}).values()}
    return View(**{"version": "v1.34.1", "namespaces": namespaces, "api": Objects(records | (objects or {}))} | fields)


def helm_record(release, version="", values=None, manifest=""):
    record = {"namespace": release.namespace, "chart": {"metadata": {"version": version}}}
    packed = gzip.compress(json.dumps(record | {"config": values, "manifest": manifest}).encode())
    metadata = {"labels": {"version": str(release.revision), "status": release.status}}
    metadata["managedFields"] = [{"manager": "pulumi-resource-kubernetes", "fieldsV1": {"f:type": {}}}]
    return {"metadata": metadata, "data": {"release": base64.b64encode(base64.b64encode(packed))}}


def deployment(image, available=1, env=None, **metadata):
    container = {"image": image, "env": [{"name": name, "value": value} for name, value in (env or {}).items()]}
    obj = manifest("apps/v1", "Deployment", "it", "theirs", spec={"template": {"spec": {"containers": [container]}}})
    return merge(obj, {"metadata": metadata, "status": {"availableReplicas": available}})


def serving(*keys):
    return [Resource(*api.split("/")) for key in keys for api in PARTS[key].signature.apis]


def installed(**releases):
    """The fields of a view in which this stack has installed these parts, each given as namespace/release."""
    where = {key: name.split("/") for key, name in releases.items()}
    return {
        "marked": {"claim": Mark("prod", "token")} | {key: Mark("prod", "token", at[0]) for key, at in where.items()},
        "helm": {"/".join(at): Release(*at, 1, "deployed") for at in where.values()},
    }


def gpu_node(taint=None, system="Ubuntu 22.04.5 LTS"):
    taints = [{"key": taint, "effect": "NoSchedule"}] if taint else []
    metadata = {"name": "gpu-1", "labels": {"feature.node.kubernetes.io/amd-gpu": "true"}}
    metadata["labels"] |= {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    return {"metadata": metadata, "spec": {"taints": taints}, "status": {"nodeInfo": {"osImage": system}}}


def decide(cluster, previous=None, **keys):
    """Decide, and make the checks that need neither a chart nor the network."""
    settings = config(**keys)
    decided = preflight.decide(settings, previous or {}, cluster, Staging(Path(), "prod", settings))
    plan = preflight.check(decided, previewing=False, inputs=Input.CONFIG | Input.CLUSTER)
    return plan, plan.findings


def consent(plan):
    """The value of `accept` that the first stop's command sets."""
    return plan.stops[0].change.splitlines()[-1].split()[4]


def gpu_pod(name, namespace="team"):
    container = {"resources": {"limits": {"amd.com/gpu": "1"}}}
    spec = {"nodeName": "gpu-1", "containers": [container]}
    return manifest("v1", "Pod", name, namespace, spec=spec, status={"phase": "Running"})
