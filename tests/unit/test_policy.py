import pytest
from pydantic import SecretStr

from airm_connect.errors import ConfigError
from airm_connect.kube import workloads
from airm_connect.kube.manifests import manifest, selects
from airm_connect.kube.policy import Rules
from airm_connect.parts.kit.policy import PART_LABEL, rules_for
from airm_connect.parts.registry import PARTS
from airm_connect.plan import network
from tests.support import config, found, install, installs, one
from tests.unit.views import decide, deployment, serving, view

POLICY = {
    "nodeSelector": {"pool": "system"},
    "tolerations": "system:NoSchedule",
    "priorityClassName": "platform",
    "labels": {"cost-centre": 4711, "audited": True},
    "annotations": {"example.com/owner": "a: b"},
    "defaultRequests": {"cpu": "50m", "memory": "64Mi"},
    "highAvailability": True,
}
LABELS = {"cost-centre": "4711", "audited": "true"}
RULES = rules_for(config(policy=POLICY).policy, "part", ["web*"])


def workload(kind="Deployment", name="web", **pod):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main"}]} | pod}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return manifest("apps/v1", kind, name, spec={"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "Job", "CronJob", "DaemonSet"])
def test_every_pod_is_labelled_and_all_but_a_daemon_sets_are_placed(kind):
    obj = RULES.to_object(workload(kind))
    pod = workloads.template(obj)
    assert (obj["metadata"]["labels"], pod["metadata"]["labels"]) == (LABELS, LABELS | {"app": "web"})
    assert pod["metadata"]["annotations"] == {"example.com/owner": "a: b"}
    assert "'selector': {'matchLabels': {'app': 'web'}}" in str(obj)
    placement = {
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"key": "system", "effect": "NoSchedule", "operator": "Exists"}],
        "priorityClassName": "platform",
    }
    assert {key: pod["spec"][key] for key in placement if key in pod["spec"]} == (
        {} if kind == "DaemonSet" else placement
    )


def test_what_a_pod_sets_itself_stays():
    containers = [{"resources": {"requests": {"cpu": "1"}}}, {"resources": {"limits": {"memory": "8Mi"}}}]
    own = workload(
        containers=containers, priorityClassName="own", nodeSelector={"os": "linux"}, tolerations=[{"key": "a"}]
    )
    spec = workloads.template(RULES.to_object(own))["spec"]
    requests = [each["resources"]["requests"] for each in spec["containers"]]
    assert requests == [{"cpu": "1", "memory": "64Mi"}, {"cpu": "50m", "memory": "8Mi"}]
    assert (spec["priorityClassName"], spec["nodeSelector"]) == ("own", {"pool": "system", "os": "linux"})
    assert [each["key"] for each in spec["tolerations"]] == ["a", "system"]


def test_only_what_is_named_is_doubled_and_no_pod_gets_two_budgets():
    theirs = manifest(
        "policy/v1", "PodDisruptionBudget", "theirs", spec={"selector": {"matchLabels": {"app": "web-2"}}}
    )
    objects = RULES.apply([workload(), workload(name="web-2"), workload(name="agent"), theirs])
    assert [each["spec"].get("replicas") for each in objects[:3]] == [2, 2, None]
    assert [each["metadata"]["name"] for each in objects[3:]] == ["theirs", "web"]
    assert objects[4]["metadata"]["labels"] == LABELS


def test_no_rules_change_nothing():
    assert Rules().apply([workload()]) == [workload()]
    assert [each.rules for each in installs(config(policy={"labels": {}})) if each.rules] == []


def test_our_own_objects_are_reached_and_vector_stays_on_the_gpu_nodes():
    keys = {"imageMirror": "r.example", "imageMirrorUsername": "me", "imageMirrorPassword": SecretStr("pw")}
    settings = config(
        policy=POLICY | {"networkPolicies": True}, metrics={"store": "built-in", "forwarder": "vector"}, **keys
    )
    objects = [obj for each in installs(settings) for obj in each.objects]
    assert all(LABELS.items() <= obj["metadata"]["labels"].items() for obj in objects)
    assert "pool" not in workloads.template(one(objects, "DaemonSet"))["spec"]["nodeSelector"]
    assert workloads.template(one(objects, "StatefulSet"))["spec"]["nodeSelector"]["pool"] == "system"
    assert one(install("forwarder", policy=POLICY).objects, "Deployment")["spec"]["replicas"] == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"policy": {"labels": {"app": "x"}}}, "policy.labels.app: has a meaning"),
        ({"policy": {"labels": {"airm.silogen.ai/project-id": "x"}}}, "has a meaning"),
        ({"policy": {"labels": {"team": "a b"}}}, "policy.labels.team: must be up to 63"),
        ({"policy": {"annotations": {"helm.sh/hook": "x"}}}, "has a meaning"),
        ({"policy": {"defaultRequests": {"memory": 64}}}, "with its unit"),
        ({"policy": POLICY, "components": {"externalSecrets": {"values": {"leaderElect": False}}}}, "must stay on"),
    ],
)
def test_a_policy_that_would_do_harm_is_refused(keys, message):
    with pytest.raises(ConfigError, match=message):
        config(**keys)


def allows(policies, namespace, labels, direction, port, protocol="TCP", peer=None):
    """As the NetworkPolicy API defines it, under default-deny. `peer` is a pod's namespace and labels."""
    section, side = {"in": ("ingress", "from"), "out": ("egress", "to")}[direction]

    def admits(each):
        home = peer and selects(each["namespaceSelector"], {"kubernetes.io/metadata.name": peer[0]})
        return home and selects(each["podSelector"], peer[1])

    return any(
        {"port": port, "protocol": protocol} in rule["ports"] and (side not in rule or any(map(admits, rule[side])))
        for policy in policies
        if policy["metadata"]["namespace"] == namespace and selects(policy["spec"]["podSelector"], labels)
        for rule in policy["spec"].get(section, ())
    )


def test_each_flow_of_the_table_is_allowed_and_nothing_else():
    settings = config(
        policy={"networkPolicies": True}, metrics={"store": "built-in"}, httpsProxy="proxy:3128", rabbitmqPort=30672
    )
    every = installs(settings)
    policies = [obj for each in every for obj in each.objects if obj["kind"] == "NetworkPolicy"]
    table = [(each, flow) for each in every for flow in network.table(each, settings)]
    assert {each.part.key for each, _ in table} == {*PARTS, "forwarder"} - {"gatewayApi"}
    for each, flow in table:
        selector = flow.pods.selector if flow.pods else {"matchLabels": {PART_LABEL: each.part.name}}
        labels = selector.get("matchLabels") or {selector["matchExpressions"][0]["key"]: "x"}
        for port in (*flow.ports, *[3128] * flow.proxied):
            assert allows(policies, each.namespace, labels, flow.direction, port, peer=flow.selects), flow
        assert not allows(policies, each.namespace, labels, flow.direction, 22)
        assert not (
            flow.selects and allows(policies, each.namespace, labels, flow.direction, flow.ports[0], peer=("x", {}))
        )
    assert allows(policies, "airm", {PART_LABEL: "agent"}, "out", 30672)
    assert allows(policies, "airm", {PART_LABEL: "agent"}, "out", 53, "UDP")
    assert allows(policies, "kube-system", {PART_LABEL: "kaiwo"}, "out", 6443)
    assert not any(selects(each["spec"]["podSelector"], {"app": "theirs"}) for each in policies)


def test_the_api_servers_own_port_is_opened():
    endpoints = manifest("v1", "EndpointSlice", "kubernetes", "default", ports=[{"port": 16443}], endpoints=[])
    plan, _ = decide(view(endpoint_slices=[endpoints]), policy={"networkPolicies": True})
    policies = [obj for each in plan.changes.installs for obj in each.objects if obj["kind"] == "NetworkPolicy"]
    assert allows(policies, "kueue-system", {PART_LABEL: "kueue"}, "out", 16443)


@pytest.mark.parametrize(
    ("spec", "on", "warns"),
    [
        ({"podSelector": {}}, False, True),
        ({"podSelector": {}}, True, False),
        ({"podSelector": {}, "ingress": [{}]}, False, False),
        ({"podSelector": {"matchLabels": {"a": "b"}}}, False, False),
    ],
)
def test_default_deny_is_noticed(spec, on, warns):
    deny = manifest("networking.k8s.io/v1", "NetworkPolicy", "deny", "airm", spec=spec | {"policyTypes": ["Ingress"]})
    _, findings = decide(view(network_policies=[deny]), policy={"networkPolicies": on})
    assert bool(found(findings, "warn", "default-deny", "airm")) is warns


def test_preflight_lists_what_is_out_of_reach():
    cluster = view(deployments=[deployment("kuberay/operator:v1.4.2")], served=serving("kuberay"))
    _, findings = decide(cluster, policy=POLICY)
    assert found(findings, "skip", "policy-reused", "KubeRay")
    assert found(findings, "skip", "policy-unreached", "GPU Operator")
    assert not [finding for finding in decide(cluster)[1] if finding.code.startswith("policy-")]
