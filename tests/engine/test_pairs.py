"""Over seeded pairs of stacks: whatever a change removes or overwrites has a token, or is on the list of harmless ones.

What changes is read from the two stacks' rendered objects, and so owes nothing to preflight. These need Helm, and no
cluster. Set AIRM_SEED for other pairs.
"""

import copy
import os
import random
import re
from functools import cached_property, reduce

import pytest
from pydantic import SecretStr

from airm_connect.charts.releases import Release
from airm_connect.charts.staging import Staging
from airm_connect.cluster.marks import Mark
from airm_connect.kube import crd_text, differences, discovery, manifests
from airm_connect.kube.comparison import as_applied, comparable
from airm_connect.kube.manifests import CRD, label_of, merge, nested
from airm_connect.parts.registry import PARTS
from airm_connect.plan import installs, outputs, steps
from airm_connect.plan.graph import Plan
from airm_connect.plan.render import render
from airm_connect.preflight import assess as preflight
from tests.support import CLUSTER_ID, PASSWORD, config
from tests.unit.views import BY_PULUMI, gpu_node, helm_record, view

DRIVER = {"source": "build", "version": "6.4.1", "repository": "r.example/amdgpu", "upgrade": {"reboot": False}}
AUTOMATIC = merge(DRIVER, {"upgrade": {"automatic": True}})
STORE = {"store": "built-in", "remoteWriteUrl": None, "builtIn": {"serviceType": "ClusterIP"}}
POOLS = {name: {"selector": {"pool": name}} for name in ("default", "trial")}
SETTINGS = {
    "clusterName": ["gpu-dev", "gpu-prod"],
    "rabbitmqHost": ["amqp://a.example.com", "amqps://a.example.com", "amqp://b.example.com"],
    "rabbitmqUsername": [SecretStr(CLUSTER_ID), SecretStr(CLUSTER_ID.replace("3", "4"))],
    "rabbitmqPassword": [SecretStr(PASSWORD), SecretStr("6eed" * 16)],
    "httpsProxy": [None, "http://proxy.example.com:3128"],
    "imageMirror": [None, "images.example.com"],
    "policy": [None, {"labels": {"team": "ai"}}, {"networkPolicies": True}],
    "inference.storageClass": [None, "nfs"],
    "components.externalSecrets.version": ["0.15.1", "0.19.2"],
    "components.gpuOperator.version": ["v1.4.1", "v1.5.1"],
    "gpu.driver": [{}, DRIVER, DRIVER | {"repository": "r.example/b"}, AUTOMATIC, AUTOMATIC | {"version": "6.4.2"}],
    "gpu.tolerations": [[], ["dedicated"]],
    "gpu.pools": [{}, POOLS, {"default": POOLS["default"]}],
    "gpu.partitions": [{}, *({"split": {"groups": [{"compute": mode, "gpus": 8}]}} for mode in ("cpx", "dpx"))],
    "gpu.devicePlugin.resourceNamingStrategy": ["single", "mixed"],
    "gpu.testRunner": [False, True],
    "gpu.exporter": [{}, {"customLabels": {"site": "oslo"}}],
    "metrics": [
        {"remoteWriteUrl": "https://a.example.com/api/v1/write"},
        {"remoteWriteUrl": "https://a.example.com/api/v1/write", "forwarder": "vector"},
        STORE,
        merge(STORE, {"builtIn": {"retentionDays": 30}}),
        merge(STORE, {"builtIn": {"size": "1Ti"}}),
        STORE | {"namespace": "elsewhere"},
    ],
}

INSTALLED = ("externalSecrets", "gpuOperator", "aimEngine", "agent")
"""The parts that those settings reach. Each other part would only cost a run of Helm."""

# Each is a pattern for "Kind namespace/name field: old -> new", with the reason why nothing is lost.
HARMLESS = {
    r"\.(\w*[iI]mage|\w*[pP]ullSecrets?)\S*:|baseImageRegistry": "Another image restarts a pod that holds no work.",
    r"(?i)_proxy|metadata(\.labels|\.annotations|:)|^NetworkPolicy ": "The site's rules end no pod that holds work.",
    r"metrics-forwarder|Namespace \S+ deleted": "A forwarder keeps no history, and no namespace is ever deleted.",
    r"^Secret \S+ data\.password|agent-broker-tls|RABBITMQ_\w+\]\.value: .*(127\.0\.0\.1|5671)": "The same login.",
    r"gpu-config\S* data\S*SITE|spec\.testRunner": "AIRM reads neither these labels nor the test runner's results.",
    r"^AIMClusterRuntimeConfig ": "Only models that are made later read it.",
    r"resource_naming_strategy'?: '?mixed.* -> None": "The GPUs come back into AIRM's sight.",
    r"upgradePolicy\.enable:|spec\.driver\.version:": "Without automatic upgrades, no node changes its driver.",
    r"retention\.time=15d.* -> .*retention\.time=30d": "A longer retention.",
    r"served|storage|^CustomResourceDefinition \S+ spec": "A CRD is never deleted, and `one-way` guards its versions.",
}


def node(name, pool, taint=None):
    labels = {"pool": pool, "dcm.amd.com/gpu-config-profile": "split", "kubernetes.io/os": "linux"}
    return merge(
        gpu_node(taint), {"metadata": {"name": name, "labels": labels}, "status": {"capacity": {"amd.com/gpu": "8"}}}
    )


# Whatever a setting can reach is in use.
NODES = [node("one", "default"), node("two", "trial"), node("tainted", "default", "dedicated")]


class Stack:
    def __init__(self, chosen, folder, mirror):
        keys = reduce(merge, (nested(key, value) for key, value in chosen.items()))
        keys = merge(keys, {"components": {key: {"mode": "external"} for key in PARTS if key not in INSTALLED}})
        self.config = config(**keys, chartMirror=str(mirror), rabbitmqPreflight=False, metricsPassword=None)
        self.staging = Staging(folder, "prod", self.config)
        self.context = installs.on_empty_cluster(self.config)
        self.plan = Plan.of(installs.of(self.context), self.staging)
        rendered = {step: list(map(crd_text.opened, render(step, folder).whole_objects())) for step in self.plan.steps}
        self.crds = [obj for found in rendered.values() for obj in found if obj["kind"] == CRD]
        custom = [resource for crd in self.crds for resource in discovery.defined_by(crd)]
        self.by_step = {
            step: [
                as_applied(manifests.revealed(discovery.placed(obj, step.install.namespace, custom)))
                for obj in found
                if obj["kind"] != "Job"
            ]
            for step, found in rendered.items()
        }
        self.objects = {label_of(obj): obj for found in self.by_step.values() for obj in found}

    @cached_property
    def cluster(self):
        """The cluster as this stack leaves it, to a login that may only read."""
        served = {resource for crd in self.crds for resource in discovery.defined_by(crd)}
        for obj in self.objects.values():
            group, _, version = obj["apiVersion"].rpartition("/")
            if group and not discovery.resource_of(obj, list(served)):
                served.add(
                    discovery.Resource(
                        group, version, f"{obj['kind'].lower()}s", obj["kind"], "namespace" in obj["metadata"]
                    )
                )
        served |= {discovery.Resource("networking.k8s.io", "v1", "networkpolicys", "NetworkPolicy")}
        served |= {discovery.Resource("apps", "v1", f"{kind.lower()}s", kind) for kind in ("StatefulSet", "DaemonSet")}
        served = [*served, discovery.Resource("batch", "v1", "jobs", "Job")]
        live = [merge(obj, BY_PULUMI) for obj in self.objects.values()]
        for crd in (obj for obj in live if obj["kind"] == CRD):
            crd["metadata"]["managedFields"] = [{"manager": "airm-connect"}]
        held = {discovery.resource_of(obj, served).path_of(obj): obj for obj in live}
        helm = {}
        for step in (step for step in self.plan.steps if isinstance(step, steps.ReleaseStep)):
            install = step.install
            helm[install.release] = release = Release(install.namespace, install.part.name, 1, "deployed")
            manifest = manifests.dump_all(self.by_step[step])
            held[release.path] = helm_record(release, install.version, manifests.revealed(install.values), manifest)

        def of_kind(kind):
            return [obj for obj in live if obj["kind"] == kind]

        marked = {key: Mark("prod", "token", self.context.decisions[key].namespace) for key in INSTALLED}
        return view(
            held,
            served=served,
            denied=["patch configmaps"],
            helm=helm,
            marked=marked | {"claim": Mark("prod", "token")},
            nodes=NODES,
            namespaces=[*view().namespaces, *of_kind("Namespace")],
            crds=of_kind(CRD),
            deployments=[obj | {"status": {"availableReplicas": 1}} for obj in of_kind("Deployment")],
            daemon_sets=of_kind("DaemonSet"),
            device_configs=of_kind("DeviceConfig"),
        )

    def outputs(self):
        left = {"claim": "token", "steps": self.plan.digests, "revisions": dict.fromkeys(PARTS, 1)}
        return outputs.describe(self.context, self.plan.installs) | left


def stops_between(before, after):
    return preflight.check(
        preflight.decide(after.config, before.outputs(), before.cluster, after.staging), previewing=True
    ).stops


def with_one_placement(obj):
    """A Deployment's node selector and required node affinity as one list, since either form selects the same nodes."""
    if obj["kind"] != "Deployment":
        return obj
    obj = copy.deepcopy(obj)
    pod = obj["spec"]["template"]["spec"]
    selected = {f"{key} In {[value]}" for key, value in (pod.pop("nodeSelector", None) or {}).items()}
    affinity = (pod.get("affinity") or {}).get("nodeAffinity", {})
    terms = affinity.pop("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", [{}])
    required = [
        {f"{each['key']} {each['operator']} {each.get('values')}" for each in term.get("matchExpressions", [])}
        for term in terms
    ]
    pod["placement"] = " or ".join(sorted(" and ".join(sorted(selected | term)) for term in required))
    return obj


def losses(before, after):
    for label, old in before.objects.items():
        if label not in after.objects:
            yield f"{label} deleted"
            continue
        pair = (comparable(with_one_placement(obj)) for obj in (old, after.objects[label]))
        for change in differences.between(*pair):
            if change.loses:
                yield f"{label} {change.field}: {change.old} -> {change.new}"


@pytest.mark.parametrize("key", SETTINGS)
@pytest.mark.needs("helm")
@pytest.mark.slow
def test_every_loss_has_a_token_or_a_reason(key, stand_ins, tmp_path):
    chance = random.Random(f"{os.environ.get('AIRM_SEED', '1')} {key}")
    others = {name: chance.choice(values) for name, values in SETTINGS.items()}
    stacks = [Stack(others | {key: value}, tmp_path, stand_ins) for value in SETTINGS[key]]
    unguarded = {}
    for old, before in enumerate(stacks):
        for new, after in enumerate(stacks):
            lost = [loss for loss in losses(before, after) if not any(re.search(each, loss) for each in HARMLESS)]
            if not lost and before is not after:
                continue
            stops = stops_between(before, after)
            assert [str(stop) for stop in stops if not stop.token or before is after] == []
            if lost and not stops:
                unguarded[old, new] = lost
    assert unguarded == {}


@pytest.mark.needs("helm")
def test_a_patch_is_no_way_round_the_gate(stand_ins, tmp_path):
    before = Stack({"components.agent.patches": []}, tmp_path, stand_ins)
    variables = before.objects["Deployment airm/agent-agent"]["spec"]["template"]["spec"]["containers"][0]["env"]
    index = [variable["name"] for variable in variables].index("RABBITMQ_HOST")
    operation = {"op": "replace", "path": f"/spec/template/spec/containers/0/env/{index}/value", "value": "b.example"}
    patch = {"target": {"kind": "Deployment", "name": "agent-agent"}, "patch": [operation]}
    after = Stack({"components.agent.patches": [patch]}, tmp_path, stand_ins)
    assert [stop.code for stop in stops_between(before, after)] == ["broker"]
