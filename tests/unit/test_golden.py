"""What four stacks store: every resource's URN, edges, options and inputs, and the outputs with their digests.

A change to golden/ reaches every user's cluster at the next `pulumi up`. If you mean it, record the files again with
`AIRM_RECORD=1 pytest tests/unit/test_golden.py`, read their diff, and list each update and restart in the changelog.
"""

import base64
import gzip
import hashlib
import json
import os
import pickle
from pathlib import Path

import pulumi
import pytest
from google.protobuf.json_format import MessageToDict
from pulumi.runtime import rpc
from pydantic import SecretStr

from airm_connect.charts import archives
from airm_connect.charts.sources import Chart
from airm_connect.config.metrics import Metrics
from airm_connect.config.settings import Inference, Site
from airm_connect.kube import manifests
from airm_connect.kube.manifests import manifest
from airm_connect.parts.kit.record import Facts
from airm_connect.parts.registry import PARTS
from airm_connect.plan import installs
from airm_connect.preflight.assessment import Assessment
from components import (
    AimEngine,
    CertManager,
    Cluster,
    ClusterAgent,
    ClusterConnection,
    ExternalSecrets,
    GpuOperator,
    Kaiwo,
    MetricsForwarding,
)
from tests.support import CERTIFICATE, CLUSTER_ID, PASSWORD, config

GOLDEN = Path(__file__).with_name("golden")
LONGEST_TEXT = 80
OPTIONS = (
    "additionalSecretOutputs",
    "aliases",
    "customTimeouts",
    "deleteBeforeReplace",
    "ignoreChanges",
    "protect",
    "replaceOnChanges",
    "retainOnDelete",
)

BROKER = "amqps://broker.example.com"
BUILT_IN = {"store": "built-in", "builtIn": {"serviceType": "NodePort"}}
NO_LOGIN = {"rabbitmqUsername": None, "rabbitmqPassword": None}
SITE_RULES = NO_LOGIN | {
    "rabbitmqHost": BROKER,
    "secretStore": {"key": "airm", "vault": {"server": "https://vault.example.com", "role": "airm"}},
    "httpsProxy": "proxy.example.com:3128",
    "proxyCa": CERTIFICATE,
    "imageMirror": "images.example.com/airm",
    "imageMirrorUsername": "robot",
    "imageMirrorPassword": SecretStr("mirror-password"),
    "policy": {
        "nodeSelector": {"pool": "system"},
        "tolerations": "system:NoSchedule",
        "priorityClassName": "platform",
        "labels": {"team": "ml"},
        "annotations": {"owner": "ml"},
        "defaultRequests": {"cpu": "50m"},
        "highAvailability": True,
        "networkPolicies": True,
    },
    "components": {
        "kueue": {"patches": [{"target": {"kind": "Deployment"}, "patch": {"spec": {"replicas": 3}}}]},
        "appwrapper": {
            "patches": [
                {
                    "target": {"kind": "Deployment", "name": "controller"},
                    "patch": [{"op": "add", "path": "/spec/minReadySeconds", "value": 5}],
                }
            ]
        },
    },
}
POOLS = NO_LOGIN | {
    "rabbitmqHost": "amqp://broker.example.com",
    "airm": {"url": "https://airmapi.example.com", "register": True, "deregister": True},
    "airmClientSecret": SecretStr("client-secret"),
    "metrics": BUILT_IN | {"idlePreemption": True},
    "components": {"gpuOperator": {"version": "v1.5.1"}, "externalSecrets": {"version": "0.19.2", "retain": True}},
    "gpu": {
        "driver": {"source": "build", "version": "6.4.1", "repository": "images.example.com/amdgpu"},
        "pools": {
            "default": {"selector": {"pool": "a"}},
            "split": {
                "selector": {"pool": "b"},
                "tolerations": "split",
                "partitions": {"halves": {"groups": [{"compute": "dpx", "gpus": 8}]}},
            },
        },
    },
}


def connection(keys):
    settings = config(chartMirror="mirror", **keys)
    decisions = installs.on_empty_cluster(settings).decisions
    return ClusterConnection("airm", settings, plan=Assessment(decisions, Facts(agent_as_installed=True))).outputs


def lone_components():
    cluster = Cluster("own", Site(context="dev", chart_mirror="mirror"))
    CertManager("certs", cluster)
    ExternalSecrets("secrets", cluster)
    GpuOperator("gpu", cluster, cluster_name="gpu-dev")
    MetricsForwarding("metrics", cluster, settings=Metrics.model_validate(BUILT_IN), cluster_name="gpu-dev")
    Kaiwo("kaiwo", cluster)
    AimEngine("aim", cluster, inference=Inference())
    ClusterAgent("agent", cluster, cluster_name="gpu-dev", broker=BROKER, username=CLUSTER_ID, password=PASSWORD)
    return {}


STACKS = {
    "default": lambda: connection({}),
    "mirror-policy-patches-secret-store": lambda: connection(SITE_RULES),
    "pools-register": lambda: connection(POOLS),
    "lone-components": lone_components,
}


def controller(name):
    pod = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "a/b:1"}]}}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": pod}
    return manifest("apps/v1", "Deployment", name, "system", spec=spec)


@pytest.fixture
def fixed_charts(tmp_path, monkeypatch):
    """Files are hashed into inputs, so these are neither the stand-ins, which change, nor compressed by some zlib."""
    objects = [controller("controller"), manifest("v1", "Service", "webhook", "system")]
    defaults = {
        "gpuPreemption": {"enabled": True},
        "scaleFromZero": {"gatewayMetricsCollector": {"enable": True}},
        "acceleratorDetector": {"gpu": {"tolerations": []}, "cpu": {"enable": True}},
        "manager": {"env": []},
    }
    chart = gzip.decompress(archives.pack("chart", "1.0.0", "", {"values.yaml": json.dumps(defaults).encode()}))
    published = "\n---\n".join(map(json.dumps, objects)).encode()
    (tmp_path / "mirror").mkdir()
    for part in PARTS.values():
        for source in part.sources:
            for version in part.versions:
                content = chart if isinstance(source, Chart) else published
                (tmp_path / "mirror" / source.filename(version)).write_bytes(content)
    # Helm's output is never stored. It only has to hold what the patches aim at.
    monkeypatch.setattr("airm_connect.charts.helm.render", lambda *_, **__: json.dumps(controller("agent-agent")))
    for name in [name for name in os.environ if name.startswith(("PULUMI_K8S_", "KUBE", "AIRM_RECLAIM"))]:
        monkeypatch.delenv(name)


def brief(value):
    """A long text or a pod's template becomes its hash, and a secret says that it is one."""
    if rpc.is_rpc_secret(value):
        return {"(secret)": brief(rpc.unwrap_rpc_secret(value))}
    match value:
        case {"spec": {"containers": _}}:
            return brief(one_line([value.get("metadata"), value["spec"]]))
        case dict():
            return {key: brief(inner) for key, inner in sorted(value.items())}
        case list() | tuple():
            return list(map(brief, value))
        case str() if len(value) > LONGEST_TEXT:
            return f"({len(value)} characters, {hashlib.sha256(value.encode()).hexdigest()[:12]})"
        case float() if value.is_integer():
            return int(value)
    return value


def one_line(value):
    return json.dumps(brief(value), separators=(",", ":")).replace('"', "'")


def described(declared):
    """Indented as Pulumi's tree, so each URN is the types from the margin down to the resource, and its name."""
    children = {}
    for name, request in sorted(declared.requests.items()):
        children.setdefault(short(request.parent) if request.parent else None, []).append(name)

    def lines(name, indent):
        request, inputs = declared.requests[name], dict(declared.inputs[name])
        yield f"{indent}{request.type}::{request.name}"
        if declared.edges[name]:
            yield f"{indent}| after: {', '.join(sorted(declared.edges[name]))}"
        options = {key: value for key, value in MessageToDict(request).items() if key in OPTIONS and value}
        if request.provider:
            options["provider"] = short(request.provider.rpartition("::")[0])
        if options:
            yield f"{indent}| options: {one_line(options)}"
        if pickled := inputs.pop("__provider", None):  # The bytes differ between Pythons. The class's path must not.
            provider = type(pickle.loads(base64.b64decode(rpc.unwrap_rpc_secret(pickled))))
            yield f"{indent}| class: {provider.__module__}.{provider.__qualname__}"
        if inputs:
            yield f"{indent}| inputs: {one_line(inputs)}"
        for child in children.get(name, ()):
            yield from lines(child, f"{indent}  ")

    return [line for root in children[None] for line in lines(root, "")]


def short(urn):
    *_, types, name = urn.split("::")
    return f"{types.rpartition(':')[2]} {name}"


@pytest.mark.parametrize("stack", STACKS)
def test_what_a_stack_stores_is_pinned(stack, declare, fixed_charts):
    outputs = {}

    def keep(key, output):
        pulumi.Output.all(output, output.is_secret()).apply(lambda both: outputs.update({key: both}))

    def program():
        for key, output in STACKS[stack]().items():
            keep(key, output)

    lines = described(declare(program))
    for key, (value, secret) in sorted(outputs.items()):
        for path, leaf in sorted(manifests.leaves({key: value})):
            lines.append(f"{'secret ' * secret}output {'.'.join(path)}: {one_line(leaf)}")

    file = GOLDEN / f"{stack}.txt"
    if os.environ.get("AIRM_RECORD"):
        file.write_text("\n".join(lines) + "\n")
    assert lines == file.read_text().splitlines()
