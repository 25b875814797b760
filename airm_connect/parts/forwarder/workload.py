"""The objects that run a forwarder, whichever it is."""

import hashlib
from collections.abc import Sequence

from airm_connect.config.settings import Site
from airm_connect.kube.manifests import Json, manifest, present
from airm_connect.kube.namespaces import MANAGED_BY
from airm_connect.parts.forwarder import filling_in
from airm_connect.parts.forwarder.pipeline import CONFIG_FOLDER, DATA_FOLDER, SECRET_FOLDER, Pipeline, Program
from airm_connect.parts.kit import pods, proxy, rbac

NAME = "airm-metrics-forwarder"


def objects(pipeline: Pipeline, programs: Sequence[Program], site: Site) -> list[Json]:
    namespace = pipeline.metrics.namespace
    variables = proxy.environment(site)
    trust = proxy.trust(site, NAME, namespace)
    found = [manifest("v1", "ServiceAccount", NAME, namespace), *trust.objects]
    if not any(program.on_nodes_of for program in programs):
        found += rbac.reader(NAME, {"": ["pods"]}, account=(namespace, NAME), namespace=pipeline.exporters.namespace)
    files = dict(pipeline.files)
    for program in programs:
        files.update(program.files)
    if "ca" in files and site.proxy_ca:  # A CA that is named replaces the system's.
        files["ca"] = f"{files['ca']}{site.proxy_ca}"
    secret = files | variables
    if secret:
        found.append(manifest("v1", "Secret", NAME, namespace, stringData=secret))
    for program in programs:
        name = f"{NAME}-{program.on_nodes_of.name}" if program.on_nodes_of else NAME
        annotations = {
            "airm-connect/config-digest": hashlib.sha256(program.config.encode()).hexdigest(),
            **present(**{"airm-connect/credentials-digest": secret and pods.secret_digest(secret, namespace)}),
        }
        pod = _pod(name, program, trust, list(variables), has_secret=bool(secret))
        if pipeline.hides_url:
            pod = filling_in.url(pod, program.config_file)
        elif filling_in.ADDRESS_PLACEHOLDER in program.config:
            pod = filling_in.address(pod, program.config_file)
        template = {
            "metadata": {"labels": {"app.kubernetes.io/name": name} | MANAGED_BY, "annotations": annotations},
            "spec": pod,
        }
        found.append(manifest("v1", "ConfigMap", name, namespace, data={program.config_file: program.config}))
        found.append(_controller(name, namespace, template, per_node=program.on_nodes_of is not None))
    return found


def _controller(name: str, namespace: str, template: Json, *, per_node: bool) -> Json:
    """Return a DaemonSet or a Deployment. Neither surges in a rollout: two pods would scrape a GPU twice."""
    spec = {"selector": {"matchLabels": {"app.kubernetes.io/name": name}}, "template": template}
    if per_node:
        spec["updateStrategy"] = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "10%"}}
        return manifest("apps/v1", "DaemonSet", name, namespace, spec=spec)
    return manifest(
        "apps/v1", "Deployment", name, namespace, spec=spec | {"replicas": 1, "strategy": {"type": "Recreate"}}
    )


def _pod(name: str, program: Program, trust: proxy.Trust, variables: list[str], *, has_secret: bool) -> Json:
    volumes: dict[str, Json] = {
        CONFIG_FOLDER: {"name": "config", "configMap": {"name": name}},
        DATA_FOLDER: {"name": "data", "emptyDir": {"sizeLimit": "10Gi"}},
    }
    if has_secret:
        volumes[SECRET_FOLDER] = {"name": "secret", "secret": {"secretName": NAME}}
    probes = {
        "readinessProbe": {"httpGet": {"path": program.ready_path, "port": "http"}},
        "livenessProbe": {"httpGet": {"path": program.alive_path, "port": "http"}, "failureThreshold": 6},
    }
    container = {
        "name": "forwarder",
        "image": program.image,
        "args": program.args,
        "env": [
            pods.OWN_ADDRESS,
            {"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            *({"name": key, "valueFrom": {"secretKeyRef": {"name": NAME, "key": key}}} for key in variables),
            *pods.env(trust.variables or {}),
        ],
        "ports": [{"name": "http", "containerPort": program.port}],
        **(probes if program.probed else {}),
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "2Gi"}},
        "volumeMounts": [
            *({"name": volume["name"], "mountPath": path} for path, volume in volumes.items()),
            *trust.mounts,
        ],
    }
    pod = pods.restricted(container, program.user) | {
        "serviceAccountName": NAME,
        "volumes": [*volumes.values(), *trust.volumes],
    }
    if nodes := program.on_nodes_of:
        pod |= {"nodeSelector": nodes.selector, "automountServiceAccountToken": False}
        pod |= present(tolerations=nodes.tolerations)
    return pod
