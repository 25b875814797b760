"""Parts are known by evidence, and their CRDs by name."""

from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest

from airm_connect.kube.discovery import Resource
from airm_connect.kube.manifests import manifest, merge
from airm_connect.parts.registry import PARTS
from tests.support import CLUSTER_ID, found
from tests.unit.views import ARGO, decide, deployment, installed, serving, view

OLM = {"labels": {"operators.coreos.com/cert-manager.operators": ""}}
NOW = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    """The Leases are made when the tests are collected, which may be long before they run."""
    monkeypatch.setattr("airm_connect.cluster.evidence.datetime", Mock(wraps=datetime, now=lambda _: NOW))


def crds(*names, **metadata):
    return [{"metadata": {"name": name, **metadata}} for name in names]


def granting(group, *resources, verb="update"):
    """A role for the service account of `deployment`."""
    subject = {"kind": "ServiceAccount", "namespace": "theirs", "name": "default"}
    binding = {"metadata": {"name": "b"}, "roleRef": {"kind": "ClusterRole", "name": "r"}, "subjects": [subject]}
    role = {"metadata": {"name": "r"}, "rules": [{"apiGroups": [group], "resources": resources, "verbs": [verb]}]}
    return {"cluster_roles": [role], "cluster_role_bindings": [binding]}


def lease(age, holder="it-5d9c7b-x2x4q_1"):
    spec = {"holderIdentity": holder, "renewTime": (NOW - timedelta(seconds=age)).isoformat()}
    return [manifest("v1", "Lease", "cert-manager-controller", "kube-system", spec=spec)]


def cert_manager(image="corp.example/pki:1.18.2", metadata=None, **fields):
    found = crds("certificates.cert-manager.io", "issuers.cert-manager.io")
    running = [deployment(image, **metadata or {})]
    return decide(view(**{"deployments": running, "crds": found, "served": serving("certManager")} | fields))


ROLE = granting("cert-manager.io", "certificates/status", "issuers/status")


@pytest.mark.parametrize(
    "evidence",
    [ROLE, {"leases": lease(5)}, {"metadata": {"labels": {"app.kubernetes.io/name": "cert-manager"}}}],
    ids=["role", "lease", "label"],
)
@pytest.mark.parametrize("image", ["bitnami/cert-manager:1.18.2", "r.example/jetstack-cert-manager-rhel9:v1.18.2"])
def test_a_part_is_recognised_whatever_its_image(evidence, image):
    assert found(cert_manager(image, **evidence)[1], "ok", "reuse", "v1.18.2", "theirs")


@pytest.mark.parametrize(
    "no_evidence",
    [
        granting("*", "*", verb="*"),
        granting("cert-manager.io", "certificates", "issuers"),
        granting("cert-manager.io", "certificates/status", "issuers/status", verb="get"),
        {"leases": lease(3600)},
    ],
)
def test_an_administrator_a_client_or_an_old_lease_is_no_controller(no_evidence):
    assert found(cert_manager(**no_evidence)[1], "ok", "install", "v1.18.2", "CRDs")


def test_kueue_is_not_taken_for_the_controllers_that_it_integrates():
    rights = granting("workload.codeflare.dev", "appwrappers/status")
    rights["cluster_roles"][0]["rules"] += granting("kueue.x-k8s.io", "clusterqueues/status")["cluster_roles"][0][
        "rules"
    ]
    found = crds("appwrappers.workload.codeflare.dev", "clusterqueues.kueue.x-k8s.io")
    assert decide(view(deployments=[deployment("a/b:1")], crds=found, **rights))[0].decisions["appwrapper"].ours


def test_olm_is_an_owner_and_its_crds_are_never_left_over():
    assert found(cert_manager(metadata=OLM, **ROLE)[1], "ok", "reuse", "OLM (cert-manager.operators)")
    assert found(decide(view(crds=crds("issuers.cert-manager.io", **OLM)))[1], "stop", "foreign-crds", "OLM")


@pytest.mark.parametrize(
    "sign",
    [
        {"leases": lease(5, holder="elsewhere")},
        {
            "validating_webhooks": [
                {
                    "metadata": {"name": "w"},
                    "webhooks": [{"name": "webhook.cert-manager.io", "clientConfig": {"url": "u"}}],
                }
            ]
        },
    ],
)
def test_crds_are_not_left_over_while_something_runs_for_them(sign):
    plan, findings = cert_manager(deployments=[], **sign)
    assert found(findings, "stop", "signs-of-life", "cert-manager")
    assert plan.decisions["certManager"].leftover_crds == ()
    assert decide(view(**sign), components={"certManager": {"mode": "external"}})[0].stops == []


def test_an_agent_is_recognised_by_its_variables():
    env = {"KUBE_CLUSTER_NAME": "gpu-dev", "RABBITMQ_HOST": "broker.example.com", "RABBITMQ_USER": CLUSTER_ID}
    assert decide(view(deployments=[deployment("corp/connector:2.0.0", env=env)]))[0].decisions["agent"].reused


def test_what_could_not_be_read_is_said():
    assert found(decide(view(unread=("clusterroles",)))[1], "warn", "lists-unread", "clusterroles")


@pytest.mark.parametrize(
    "name", ["networkconfigs.amd.com", "llminferenceservices.serving.kserve.io", "tcproutes.gateway.networking.k8s.io"]
)
@pytest.mark.parametrize("owner", [ARGO, {}])
def test_another_projects_crd_in_the_same_group_is_neither_in_the_way_nor_taken(name, owner):
    plan, _ = decide(view(crds=crds(name, **owner)))
    assert plan.stops == []
    assert [key for key, decision in plan.decisions.items() if decision.ours and not decision.leftover_crds] == [*PARTS]


def test_a_device_plugin_is_recognised_whatever_its_image():
    volumes = [{"hostPath": {"path": "/var/lib/kubelet/device-plugins"}}]
    plugin = merge(
        deployment("corp/dp:1", name="amdgpu-plugin"), {"spec": {"template": {"spec": {"volumes": volumes}}}}
    )
    assert found(decide(view(daemon_sets=[plugin]))[1], "stop", "gpu-rival", "DaemonSet theirs/amdgpu-plugin")
    assert decide(view(daemon_sets=[merge(plugin, {"metadata": {"name": "sriov"}})]))[0].stops == []


def test_openshift_stops_a_new_stack_and_warns_one_that_runs():
    served = [Resource("security.openshift.io", "v1", "securitycontextconstraints")]
    assert found(decide(view(served=served))[1], "stop", "openshift")
    only = {key: {"mode": "external"} for key in decide(view())[0].decisions if key != "kueue"}
    plan, findings = decide(view(served=served, **installed(kueue="kueue-system/kueue")), components=only)
    assert plan.stops == []
    assert found(findings, "warn", "openshift")
