"""Decisions and findings, over cluster states built by hand."""

import io
import json
import shlex
import tarfile
from dataclasses import replace

import pytest

from airm_connect.charts.releases import Release
from airm_connect.charts.staging import Staging
from airm_connect.cluster import owners
from airm_connect.cluster.marks import Mark
from airm_connect.errors import ConfigError
from airm_connect.kube.manifests import manifest, selects
from airm_connect.parts.registry import PARTS
from airm_connect.preflight import assess as preflight
from tests.support import CLUSTER_ID, config, found
from tests.unit.views import ARGO, decide, deployment, installed, serving, view


def test_an_empty_cluster_gets_everything_and_one_warning():
    plan, findings = decide(view())
    assert [key for key, decision in plan.decisions.items() if decision.ours and not decision.resume] == [*PARTS]
    assert [each.code for each in findings if each.level != "ok"] == ["gpu-nodes-unchecked", "model-cache"]


@pytest.mark.parametrize(
    ("metadata", "owner"),
    [
        (ARGO | {"labels": {"app.kubernetes.io/managed-by": "Helm"}}, "Argo CD (app)"),
        ({"managedFields": [{"manager": "argocd-controller"}]}, "Argo CD"),
        (
            {"labels": {"helm.toolkit.fluxcd.io/name": "r"}, "annotations": {"meta.helm.sh/release-name": "r"}},
            "Flux (r)",
        ),
        ({"annotations": {"meta.helm.sh/release-name": "r", "meta.helm.sh/release-namespace": "n"}}, "Helm (n/r)"),
        ({"labels": {"app.kubernetes.io/managed-by": "Helm"}}, "plain manifests"),
    ],
)
def test_owners(metadata, owner):
    assert str(owners.owner_of({"metadata": metadata})) == owner


@pytest.mark.parametrize(
    "image",
    ["quay.io/kuberay/operator:v1.4.2", "mirror:5000/a/kuberay/operator:v1.4.2@sha256:ab", "kuberay-operator:1.4.2"],
)
def test_a_part_is_recognised_from_any_registry(image):
    decision = decide(view(deployments=[deployment(image)], served=serving("kuberay")))[0].decisions["kuberay"]
    assert (decision.reused, decision.version, decision.namespace) == (True, "1.4.2", "theirs")


def test_nvidias_operator_and_plugin_are_not_amds():
    plugin = deployment("nvcr.io/nvidia/k8s-device-plugin:v0.17.0")
    plan, _ = decide(view(deployments=[deployment("nvcr.io/nvidia/gpu-operator:v25.3.0")], daemon_sets=[plugin]))
    assert plan.decisions["gpuOperator"].ours
    assert plan.stops == []


@pytest.mark.parametrize(
    ("cluster", "cause"),
    [
        (view(version="v1.28.9-eks"), ("kubernetes-version", "1.29")),
        (view(deployments=[deployment("x/aim-engine:v0.3.0")]), ("unusable", "aim.eai.amd.com/v1alpha1/aimservices")),
        (
            view(deployments=[deployment("x/aim-engine:v0.2.5", 0)], served=serving("aimEngine")),
            ("unusable", "theirs/it"),
        ),
        (view(crds=[{"metadata": {"name": "issuers.cert-manager.io", **ARGO}}]), ("foreign-crds", "Argo CD (app)")),
        (
            view(device_configs=[manifest("v", "DeviceConfig", "default", "gpus", spec={})]),
            ("gpu-rival", "kubectl delete deviceconfig default"),
        ),
        (view(marked={"claim": Mark("org/airm-connect/other", "token")}), ("wrong-cluster", "AIRM_RECLAIM=uid")),
    ],
)
def test_what_stops_a_run(cluster, cause):
    assert found(decide(cluster)[1], "stop", *cause)


def test_a_reused_part_that_goes_down_stops_only_the_install_of_a_part_that_needs_it():
    rules = [{"apiGroups": ["cert-manager.io"], "operations": ["CREATE"], "resources": ["*"]}]
    hook = {"clientConfig": {"service": {"namespace": "theirs", "name": "webhook"}}, "rules": rules}
    cluster = view(
        deployments=[deployment("cert-manager-controller:v1.18.2", 0)],
        served=serving("certManager"),
        validating_webhooks=[{"metadata": {"name": "w"}, "webhooks": [hook]}],
        **installed(kueue="kueue-system/kueue"),
    )
    previous = {"parts": {"certManager": {"owner": "Helm (pki/certs)"}}}
    others = {key: {"mode": "external"} for key in PARTS if key not in ("certManager", "kueue")}
    plan, findings = decide(cluster, previous, components=others)
    assert plan.stops == []
    assert found(findings, "warn", "unusable", "theirs/it")
    assert found(decide(cluster, previous, components=others | {"kserve": {}})[1], "stop", "unusable", "KServe")


def test_an_adopted_part_stays_retained_unless_the_stack_says_otherwise():
    def retained(previous, **settings):
        plan, _ = decide(OURS, previous, components={"kueue": settings})
        resolved = plan.resolve(config(components={"kueue": settings}))
        return resolved.components.kueue.retain, {"facts": plan.facts.stored()}

    assert not retained({})[0]
    by_default, outputs = retained({}, adopt=True)
    assert by_default
    assert retained(outputs)[0]
    assert not retained(outputs, adopt=True, retain=False)[0]


def test_a_hand_made_secret_is_overwritten_only_on_request():
    cluster = view({"/api/v1/namespaces/airm/secrets/airm-rabbitmq-common-vhost-user": {"metadata": {}}})
    assert found(decide(cluster)[1], "stop", "object-in-the-way", "Secret airm/airm-rabbitmq", "components.agent.adopt")
    assert decide(cluster, components={"agent": {"adopt": True}})[0].stops == []


def test_an_agent_is_reused_only_if_it_is_the_one_described():
    same = {"KUBE_CLUSTER_NAME": "gpu-dev", "RABBITMQ_HOST": "broker.example.com", "RABBITMQ_USER": CLUSTER_ID}

    def with_agent(**env):
        return decide(view(deployments=[deployment("a/airm-agent:2.0.0", env=same | env)]))

    assert with_agent()[0].decisions["agent"].reused
    assert with_agent()[0].stops == []
    assert found(with_agent(KUBE_CLUSTER_NAME="GPU-dev")[1], "stop", "second-agent", "GPU-dev")
    assert found(with_agent(RABBITMQ_PORT="1")[1], "stop", "second-agent", "broker.example.com:1")
    assert found(with_agent(RABBITMQ_USER="other")[1], "stop", "second-agent")


OURS = view(
    marked={"claim": Mark("prod", "token"), "kueue": Mark("prod", "token", "kueue-system")},
    helm={"kueue-system/kueue": Release("kueue-system", "kueue", 1, "deployed")},
    deployments=[deployment("registry.k8s.io/kueue/kueue:v0.13.3", 0)],
)


@pytest.mark.parametrize(
    ("status", "settled", "resume"),
    [
        ("deployed", True, ""),
        ("deployed", False, "retry"),
        ("failed", True, "retry"),
        ("pending-upgrade", True, "retry"),
    ],
)
def test_what_is_marked_ours_stays_ours_and_is_resumed(status, settled, resume):
    cluster = replace(
        OURS,
        marked=OURS.marked | {"kueue": replace(OURS.marked["kueue"], settled=settled)},
        helm={"kueue-system/kueue": Release("kueue-system", "kueue", 1, status)},
    )
    plan, _ = decide(cluster)
    assert (plan.decisions["kueue"].ours, plan.decisions["kueue"].resume, plan.stops) == (True, resume, [])


@pytest.mark.parametrize(
    ("settings", "cause"), [({"mode": "external"}, "would-uninstall"), ({"namespace": "b"}, "namespace-moved")]
)
def test_what_is_ours_cannot_be_dropped_or_moved(settings, cause):
    assert found(decide(OURS, components={"kueue": settings})[1], "stop", cause, "Kueue")


@pytest.mark.parametrize(
    ("hook", "stops"),
    [
        ({}, True),
        ({"failurePolicy": "Ignore"}, False),
        ({"namespaceSelector": {"matchLabels": {"team": "a"}}}, False),
        ({"namespaceSelector": {"matchExpressions": [{"key": "skip", "operator": "DoesNotExist"}]}}, True),
        ({"objectSelector": {"matchLabels": {"inject": "true"}}}, False),
        ({"rules": [{"apiGroups": ["other.io"], "operations": ["*"], "resources": ["*"]}]}, False),
    ],
)
def test_a_dead_webhook_stops_a_run_only_if_it_is_in_the_way(hook, stops):
    rules = [{"apiGroups": [""], "operations": ["CREATE"], "resources": ["pods"]}]
    hook = {"clientConfig": {"service": {"namespace": "a", "name": "b"}}, "rules": rules} | hook
    cluster = view(mutating_webhooks=[{"metadata": {"name": "w"}, "webhooks": [hook]}])
    endpoints = {"metadata": {"namespace": "a", "labels": {"kubernetes.io/service-name": "b"}}, "endpoints": [{}]}
    assert bool(decide(cluster)[0].stops) is stops
    assert decide(replace(cluster, endpoint_slices=[endpoints]))[0].stops == []


@pytest.mark.parametrize(
    ("operator", "expected"),
    [("In", [True, False, False]), ("NotIn", [False, True, True]), ("Exists", [True, True, False])],
)
def test_label_selectors(operator, expected):
    selector = {"matchExpressions": [{"key": "k", "operator": operator, "values": ["a"]}]}
    assert [selects(selector, labels) for labels in ({"k": "a"}, {"k": "b"}, {})] == expected


@pytest.mark.parametrize(
    "text",
    [
        '{"GPUConfig": {} // as in the guide\n}',
        '{"CommonConfig": {"MetricsFieldPrefix": "amd_"}, "GPUConfig": {"Fields": ["GPU_CLOCK"],'
        ' "CustomLabels": {"A": "it\'s"}}}',
    ],
)
def test_the_printed_change_is_all_that_a_reused_exporter_needs(text):
    def stops(config_json):
        config_map = manifest("v1", "ConfigMap", "theirs", "gpus", data={"config.json": config_json})
        spec = {"metricsExporter": {"enable": True, "config": {"name": "theirs"}}}
        cluster = view(
            {"/api/v1/namespaces/gpus/configmaps/theirs": config_map},
            deployments=[deployment("rocm/gpu-operator:v1.4.1")],
            served=serving("gpuOperator"),
            device_configs=[manifest("amd.com/v1alpha1", "DeviceConfig", "default", "gpus", spec=spec)],
        )
        return decide(cluster)[0].stops

    [stop] = stops(text)
    assert stops(json.loads(shlex.split(stop.change)[-1])["data"]["config.json"]) == []


@pytest.mark.parametrize(
    ("part", "version", "cause"), [("aimEngine", "0.2.8", "v1alpha1"), ("kserve", "0.17.0", "other charts")]
)
def test_versions_that_are_known_not_to_work(part, version, cause):
    with pytest.raises(ConfigError, match=cause):
        config(components={part: {"version": version}})


def test_a_kubernetes_too_old_for_a_chart(tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "kueue-0.13.3.tgz", "w:gz") as archive:
        member, content = tarfile.TarInfo("kueue/Chart.yaml"), b"kubeVersion: '>= 1.35.0-0'"
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    monkeypatch.setattr("airm_connect.charts.helm.require", lambda: None)
    monkeypatch.setattr("airm_connect.kube.client.api.Api.of", lambda _: None)
    monkeypatch.setattr("airm_connect.cluster.view.read", lambda _: view())
    others = {key: {"mode": "external"} for key in PARTS if key != "kueue"}
    [stop] = preflight.run(
        config(components=others), {}, Staging(tmp_path, "prod", config(chartMirror=".")), previewing=False
    ).stops
    assert "needs Kubernetes 1.35, and the cluster runs v1.34.1" in stop.message


def test_a_first_preview_needs_no_cluster(monkeypatch, stand_ins, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "missing"))
    monkeypatch.setattr("airm_connect.charts.helm.require", lambda: None)
    monkeypatch.setattr("airm_connect.plan.chart_problems.of_install", lambda *_: ())
    staging = Staging(tmp_path, "prod", config(chartMirror=str(stand_ins)))
    plan = preflight.run(config(), {}, staging, previewing=True)
    assert found(plan.findings, "warn", "cluster-unreadable", "context dev")
    assert found(plan.findings, "warn", "unchecked", "Kaiwo")
    assert plan.stops == []
    assert preflight.run(config(), {}, staging, previewing=False).stops


@pytest.mark.parametrize(("pinned", "warned"), [("v1.18.2", False), ("v1.17.0", False), ("v1.19.0", True)])
def test_the_version_that_init_writes_is_no_complaint_about_a_reused_part(pinned, warned):
    cluster = view(deployments=[deployment("cert-manager-controller:v1.17.0")], served=serving("certManager"))
    plan, findings = decide(cluster, components={"certManager": {"version": pinned}})
    assert (plan.decisions["certManager"].reused, bool(found(findings, "warn", "no-effect"))) == (True, warned)
