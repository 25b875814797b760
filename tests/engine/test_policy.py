"""A company's rules, on a cluster whose only untainted nodes have GPUs."""

import pytest
import yaml

from airm_connect.kube import manifests
from airm_connect.kube.manifests import label_of, manifest, merge, name_of
from tests.engine.harness import eventually
from tests.engine.test_admission import API, in_force
from tests.support import REAL_CHARTS, found
from tests.unit.test_policy import allows

POLICY = yaml.safe_load("""
nodeSelector: {pool: system}
tolerations: ["system=true:NoSchedule"]
priorityClassName: platform
labels: {cost-centre: "4711"}
annotations: {example.com/owner: platform}
defaultRequests: {cpu: 50m, memory: 64Mi}
highAvailability: true
networkPolicies: true
""")
SINGLE = {
    "agent-agent",
    "airm-heartbeat-probe",
    "airm-metrics-forwarder",
    "external-secrets-cert-controller",
    "amd-gpu-operator-node-feature-discovery-gc",
}


def add_system_nodes(project):
    status = project.get("node", "gpu-1")["status"]
    for name in ("system-1", "system-2"):
        labels = {
            "pool": "system",
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
        }
        node = manifest(
            "v1",
            "Node",
            name,
            spec={"taints": [{"key": "system", "value": "true", "effect": "NoSchedule"}]},
            status=status,
        )
        project.sandbox.api().create("/api/v1/nodes", merge(node, {"metadata": {"labels": labels}}))


def demand_label_and_requests(project):
    """Of the kinds that only installers make, and of every pod but the GPU Operator's."""
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]}
    made_by_us = " || ".join(
        (
            "object.kind == 'Pod' && !('daemonset-name' in object.metadata.?labels.orValue({}))",
            "object.kind in ['Deployment', 'Job', 'CronJob', 'Service']",
            "object.kind in ['Namespace', 'CustomResourceDefinition', 'ClusterRole']",
            "object.kind == 'ConfigMap' && object.metadata.name != 'kube-root-ca.crt'",
        )
    )
    validations = [
        "'cost-centre' in object.metadata.?labels.orValue({})",
        "object.kind != 'Pod' || (object.spec.containers + object.spec.?initContainers.orValue([]))"
        ".all(c, has(c.resources.requests) && 'cpu' in c.resources.requests && 'memory' in c.resources.requests)",
    ]
    spec = {
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": "ours", "expression": made_by_us}],
        "validations": [{"expression": each, "message": "Ask the platform team"} for each in validations],
    }
    project.apply(
        manifest(API, "ValidatingAdmissionPolicy", "site", spec=spec),
        manifest(
            API, "ValidatingAdmissionPolicyBinding", "site", spec={"policyName": "site", "validationActions": ["Deny"]}
        ),
    )
    eventually(lambda: in_force(project))


@pytest.mark.full
def test_one_block_meets_the_rules_through_an_upgrade(project):
    add_system_nodes(project)
    project.apply(manifest("scheduling.k8s.io/v1", "PriorityClass", "platform", value=1000))
    demand_label_and_requests(project)
    assert found(project.findings(status=1), "stop", "admission", "Ask the platform team")

    project.configure(policy=POLICY)
    findings = project.findings()
    assert found(findings, "skip", "policy-unreached", "GPU Operator")
    assert not found(findings, "warn", "policy-hooks")
    rendered = manifests.parse(project.cli("render").stdout)
    assert [label_of(obj) for obj in rendered if obj["metadata"].get("labels", {}).get("cost-centre") != "4711"] == []
    assert [
        label_of(obj) for obj in rendered if "example.com/owner" not in obj["metadata"].get("annotations", {})
    ] == []
    project.up()

    project.configure(components={"gpuOperator": {"version": "v1.5.1"}})
    target = ("deviceconfig", "gpu-operator", "-n", "kube-amd-gpu", "--subresource=status", "--type=merge", "-p")
    project.kubectl("patch", *target, '{"status": {"nodeModuleStatus": {"gpu-1": {"status": "Upgrade-Started"}}}}')
    assert found(project.findings(status=1), "stop", "driver-busy", "gpu-1 (Upgrade-Started)")
    project.kubectl("patch", *target, '{"status": {"nodeModuleStatus": null}}')
    project.up()
    assert project.releases()["amd-gpu-operator"]["chart"] == "gpu-operator-charts-v1.5.1"
    project.diff(status=0)

    pods = [pod for pod in project.get("pods", "-A") if "deletionTimestamp" not in pod["metadata"]]
    on_gpus = {
        pod["metadata"]["ownerReferences"][0]["kind"]
        for pod in pods
        if pod["spec"].get("nodeName", "").startswith("gpu")
    }
    assert on_gpus == {"DaemonSet"}
    eventually(
        lambda: [node["status"]["allocatable"].get("amd.com/gpu") for node in project.get("nodes")][:2] == ["8", "8"]
    )
    budgets = {each["metadata"]["name"] for each in project.get("poddisruptionbudgets", "-A")}
    for deployment in project.get("deployments", "-A"):
        name = deployment["metadata"]["name"]
        nodes = {
            pod["spec"]["nodeName"]
            for pod in pods
            if pod["metadata"]["ownerReferences"][0]["name"].rpartition("-")[0] == name
        }
        assert (len(nodes), name in budgets) == ((1, False) if name in SINGLE else (2, True)), name
    assert_the_api_server_reaches_every_webhook(project, pods)

    project.pulumi("config", "rm", "--path", "policy.annotations")
    project.configure(policy={"highAvailability": False})
    project.up()
    assert project.get("poddisruptionbudgets", "-A") == []
    assert "example.com/owner" not in str(project.get("namespaces,deployments,configmaps", "-A"))


def assert_the_api_server_reaches_every_webhook(project, pods):
    """The stand-ins' Services have no real ports, so there only the way out is checked."""
    policies = project.get("networkpolicies", "-A")
    for pod in pods:
        assert allows(policies, pod["metadata"]["namespace"], pod["metadata"]["labels"], "out", 6443), name_of(pod)
    hooks = project.get("validatingwebhookconfigurations,mutatingwebhookconfigurations", "-A")
    named = [hook["clientConfig"]["service"] for each in hooks for hook in each["webhooks"]]
    named += filter(None, (each["spec"].get("service") for each in project.get("apiservices")))
    for namespace, name, port in (
        {(each["namespace"], each["name"], each["port"]) for each in named} if REAL_CHARTS else ()
    ):
        service = project.get("service", name, "-n", namespace)["spec"]
        pod = next(
            each
            for each in pods
            if each["metadata"]["namespace"] == namespace
            and service["selector"].items() <= each["metadata"]["labels"].items()
        )
        target = next(each["targetPort"] for each in service["ports"] if each["port"] == port)
        numbers = {
            each.get("name"): each["containerPort"] for c in pod["spec"]["containers"] for each in c.get("ports", ())
        }
        assert allows(policies, namespace, pod["metadata"]["labels"], "in", numbers.get(target, target)), name
