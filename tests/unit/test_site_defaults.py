"""No default of ours blocks a site: Pod Security's levels, the cluster's domain, and IPv6."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from airm_connect.charts.staging import Staging
from airm_connect.kube import namespaces
from airm_connect.kube.comparison import Answer
from airm_connect.kube.manifests import manifest
from airm_connect.kube.namespaces import POD_SECURITY_LABEL, namespace_object
from airm_connect.parts.kit.record import Facts
from airm_connect.parts.registry import PARTS
from airm_connect.plan import installs
from airm_connect.plan.graph import Plan
from airm_connect.plan.steps import NamespaceStep
from airm_connect.preflight import pod_security, surroundings
from airm_connect.sandbox.simulator import programs
from tests.support import config, found, install, one
from tests.unit.views import decide, view


def labelled(level, by="airm-connect"):
    """A namespace of ours, whose level this field manager has set."""
    live = namespace_object("apps", level)
    owned = {"airm-connect": {"f:app.kubernetes.io/managed-by": {}}}
    owned.setdefault(by, {})[f"f:{POD_SECURITY_LABEL}"] = {}
    live["metadata"]["managedFields"] = [
        {"manager": manager, "fieldsV1": {"f:metadata": {"f:labels": labels}}} for manager, labels in owned.items()
    ]
    return live


@pytest.mark.parametrize(
    ("live", "wanted", "default", "after"),
    [
        (labelled("baseline"), None, "privileged", None),
        (labelled("restricted"), None, "privileged", None),
        (labelled("baseline"), None, "baseline", None),
        (labelled("baseline"), None, "restricted", "baseline"),  # Another part may share the namespace.
        (labelled("privileged"), None, "baseline", "privileged"),
        (labelled("baseline"), "privileged", "restricted", "privileged"),
        (labelled(None), "baseline", "restricted", "baseline"),
        (labelled("baseline", by="kubectl-label"), None, "privileged", "baseline"),
        (labelled("restricted", by="a-policy-engine"), "privileged", "privileged", "restricted"),
    ],
)
def test_only_our_own_level_changes_and_it_never_gets_stricter(live, wanted, default, after):
    patch = namespaces.update(live, namespace_object("apps", wanted), default)
    assert (live["metadata"]["labels"] | patch["metadata"]["labels"]).get(POD_SECURITY_LABEL) == after


def with_config_map(name, **data):
    return view({f"/api/v1/namespaces/kube-system/configmaps/{name}": {"data": data}})


def with_zones(zones, name="coredns"):
    return with_config_map(name, Corefile=f".:53 {{\n  errors\n  kubernetes {zones} {{\n    pods insecure\n  }}\n}}\n")


KUBE_DNS = manifest("apps/v1", "Deployment", "kube-dns", "kube-system")
KUBE_DNS["spec"] = {"template": {"spec": {"containers": [{"args": ["--domain=lab.internal.", "--dns-port=10053"]}]}}}


@pytest.mark.parametrize(
    ("cluster", "domain"),
    [
        (with_zones("lab.internal in-addr.arpa ip6.arpa"), "lab.internal"),
        (with_zones("ip6.arpa 10.0.0.0/8 Lab.Internal.", "rke2-coredns-rke2-coredns"), "lab.internal"),
        (with_config_map("kubeadm-config", ClusterConfiguration="networking:\n  dnsDomain: lab\n"), "lab"),
        (view(deployments=[KUBE_DNS]), "lab.internal"),
        (with_zones("lab.internal cluster.local"), ""),
        (view(), ""),
    ],
)
def test_the_domain_is_read_from_whatever_serves_it(cluster, domain):
    assert surroundings.other_domain(cluster) == domain


def in_domain(key, domain, **keys):
    context = replace(installs.on_empty_cluster(config(**keys)), facts=Facts(cluster_domain=domain))
    return next(found for found in installs.of(context) if found.part.key == key)


@pytest.mark.parametrize("broker", ["amqp://mq", "amqps://mq"])
def test_the_heartbeat_waits_for_a_name_without_a_domain(broker):
    agent = install("agent", rabbitmqHost=broker, components={"agent": {"namespace": "link"}})
    waits = {"env": [{"name": "HOST", "value": "agent-agent.link.svc.cluster.local"}]}
    job = {"spec": {"template": {"spec": {"initContainers": [waits]}}}}
    [patched] = agent.overlay.apply([manifest("batch/v1", "CronJob", "beat", spec={"jobTemplate": job})])
    assert "'value': 'agent-agent'}" in str(patched)


def test_kuberay_and_kserve_are_told_only_of_another_domain():
    own = {"name": "RAYCLUSTER_DEFAULT_REQUEUE_SECONDS_ENV", "value": "60"}
    kuberay = in_domain("kuberay", "lab.internal", components={"kuberay": {"values": {"env": [own]}}})
    assert kuberay.values["env"] == [{"name": "CLUSTER_DOMAIN", "value": "lab.internal"}, own]
    runtime = manifest("v1", "ClusterServingRuntime", "many", spec={"command": ["join head.a.svc.cluster.local:1"]})
    [patched] = in_domain("kserve", "lab.internal").overlay.apply([runtime])
    assert patched["spec"]["command"] == ["join head.a.svc.lab.internal:1"]
    assert "env" not in in_domain("kuberay", "").values and not in_domain("kserve", "").patches


@pytest.mark.parametrize(("host", "stops"), [("mq.airm.svc.lab.internal", False), ("mq.airm.svc.elsewhere.org", True)])
def test_a_service_in_the_clusters_own_domain_needs_no_scheme(host, stops):
    _, findings = decide(with_zones("lab.internal"), rabbitmqHost=host)
    assert bool(found(findings, "stop", "broker-scheme")) is stops


@pytest.mark.parametrize(("pod_ip", "address"), [("10.1.2.3", "10.1.2.3:9598"), ("fd00:1::7", "[fd00:1::7]:9598")])
def test_vector_listens_where_the_kubelet_probes(pod_ip, address, tmp_path, monkeypatch):
    made = install("forwarder", metrics={"forwarder": "vector", "remoteWriteUrl": "http://[fd00::9]:9090/w"}).objects
    pod = one(made, "DaemonSet")["spec"]["template"]
    for volume in pod["spec"]["volumes"]:
        (tmp_path / volume["name"]).mkdir()
    (tmp_path / "template" / "vector.json").write_text(one(made, "ConfigMap")["data"]["vector.json"])
    [variable] = pod["spec"]["initContainers"][0]["env"]
    monkeypatch.setenv(variable["name"], {"status.podIP": pod_ip}[variable["valueFrom"]["fieldRef"]["fieldPath"]])
    programs.initialise(pod, tmp_path)
    sinks = json.loads((tmp_path / "config" / "vector.json").read_text())["sinks"]
    assert (sinks["own_metrics"]["address"], sinks["store"]["endpoint"]) == (address, "http://[fd00::9]:9090/w")


def refusal(level, why="host namespaces (hostNetwork=true)"):
    return Answer(refusal=f'pods "a" is forbidden: violates PodSecurity "{level}:latest": {why}')


ADMITTED = Answer({"kind": "Pod"})
MESH = refusal("restricted", 'unrestricted capabilities (container "routes" must not include "NET_ADMIN")')


@pytest.mark.parametrize(
    ("on_host", "confined", "expected"),
    [
        ({"default": ADMITTED}, ADMITTED, ("privileged", False)),
        ({"default": Answer(refusal='admission webhook "rules" denied the request')}, ADMITTED, ("privileged", False)),
        ({"default": ADMITTED, "team": refusal("baseline")}, ADMITTED, ("baseline", False)),  # An exempt namespace.
        ({"default": refusal("restricted")}, MESH, ("restricted", True)),
        ({"default": refusal("restricted")}, refusal("restricted", "runAsNonRoot != true"), ("restricted", False)),
        ({"default": Answer(unchecked="may not write")}, ADMITTED, ("baseline", True)),
    ],
)
def test_dry_runs_tell_the_default_level_or_else_the_last_run_does(on_host, confined, expected):
    def create(pod):
        return on_host[pod["metadata"]["namespace"]] if pod["spec"].get("hostNetwork") else confined

    listed = [labelled("privileged"), *(manifest("v1", "Namespace", name) for name in ("kube-system", *on_host))]
    cluster = SimpleNamespace(namespaces=listed, server=SimpleNamespace(create=create))
    facts = pod_security.facts(cluster, Facts(default_pod_security="baseline", injects_privileges=True))
    assert (facts["default_pod_security"], facts["injects_privileges"]) == expected


HOST_VOLUME = [
    {"op": "add", "path": "/spec/template/spec/volumes", "value": [{"name": "a", "hostPath": {"path": "/a"}}]}
]


@pytest.mark.needs("helm")
@pytest.mark.parametrize("key", ["kuberay", "appwrapper"])
@pytest.mark.parametrize(
    ("default", "patch", "level"),
    [
        ("restricted", {"spec": {"replicas": 2}}, "baseline"),
        ("baseline", {"spec": {"replicas": 2}}, None),
        ("baseline", HOST_VOLUME, "privileged"),
        ("privileged", HOST_VOLUME, None),
    ],
)
def test_a_namespace_has_the_level_that_its_patched_pods_need(key, default, patch, level, stand_ins, tmp_path):
    patches = [{"target": {"kind": "Deployment"}, "patch": patch}]
    stack = config(chartMirror=str(stand_ins), components={key: {"patches": patches}})
    context = replace(installs.on_empty_cluster(stack), facts=Facts(default_pod_security=default))
    plan = Plan.of(installs.of(context, [PARTS[key]]), Staging(tmp_path, "prod", stack))
    assert [step.level for step in plan.steps if isinstance(step, NamespaceStep)] == [level]
