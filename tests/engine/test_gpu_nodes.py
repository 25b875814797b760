"""GPU settings and the proxy, on a cluster with tainted physical and virtual nodes."""

import json

import pytest
import yaml

from airm_connect.kube.manifests import manifest
from tests.engine.harness import eventually
from tests.support import ROOT, found

CORE_DNS = ".:53 {\n    kubernetes corp.internal in-addr.arpa {\n    }\n}\n"


def offered(project):
    return [node["status"]["allocatable"].get("amd.com/gpu") for node in project.get("nodes")]


@pytest.mark.full
def test_physical_and_virtual_nodes_behind_a_proxy(project):
    project.only("certManager", "externalSecrets", "gpuOperator")
    project.kubectl("annotate", "node", "gpu-2", "sandbox.airm-connect/virtual=true")
    project.kubectl("label", "node", "gpu-1", "microk8s.io/cluster=true")
    project.kubectl("taint", "node", "gpu-2", "dedicated=gpu:NoSchedule")
    project.apply(manifest("v1", "ConfigMap", "coredns", "kube-system", data={"Corefile": CORE_DNS}))
    project.pulumi("config", "set", "--secret", "httpsProxy", stdin="http://me:proxy-hunter2@proxy:3128")
    project.configure(
        noProxy="b.example a.example",
        proxyCa=(project.sandbox.folder / "ca.crt").read_text(),
        components={"gpuOperator": {"version": "v1.5.1"}},
        gpu={
            "nodes": "physical, virtual",
            "tolerations": ["dedicated=gpu:NoSchedule"],
            "testRunner": True,
            "driver": {"source": "build", "version": "6.4.1", "repository": "registry.example.com/amdgpu"},
            "devicePlugin": {"resourceNamingStrategy": "mixed"},
            "partitions": {"split": {"groups": [{"compute": "CPX", "memory": "NPS4", "gpus": 8}]}},
        },
    )
    assert found(project.findings(), "ok", "partitions", "split", "64 amd.com/cpx_nps4")
    project.up()
    eventually(lambda: offered(project) == ["8", "8"])

    physical, virtual = (each["spec"] for each in project.get("deviceconfigs", "-A"))
    assert (
        physical["metricsExporter"]["podResourceAPISocketPath"]
        == "/var/snap/microk8s/common/var/lib/kubelet/pod-resources"
    )
    assert physical["devicePlugin"]["devicePluginArguments"] == {"resource_naming_strategy": "mixed"}
    assert ("configManager" in physical, "configManager" in virtual) == (True, False)
    for namespace, name in (
        ("cert-manager", "cert-manager"),
        ("external-secrets", "external-secrets"),
        ("kube-amd-gpu", "amd-gpu-operator-kmm-controller"),
        ("airm-metrics", "airm-metrics-forwarder"),
    ):
        variables = project.environment(namespace, name)
        assert variables["HTTPS_PROXY"] == variables["https_proxy"] == "http://me:proxy-hunter2@proxy:3128"
        assert variables["NO_PROXY"] == variables["no_proxy"]
        assert {"a.example", ".corp.internal", ".svc", "10.96.0.0/16", "10.96.0.1", "localhost"} <= set(
            variables["NO_PROXY"].split(",")
        )
    levels = {
        each["metadata"]["name"]: each["metadata"]["labels"].get("pod-security.kubernetes.io/enforce")
        for each in project.get("namespaces")
    }
    assert [levels[name] for name in ("kube-amd-gpu", "cert-manager", "airm-metrics")] == ["privileged", None, None]
    assert project.changes() == set()
    assert project.changes(env=project.kubeconfig_with("away", server="https://127.0.0.1:1")) == set()

    project.configure(gpu={"driver": {"version": "6.4.2", "upgrade": {"automatic": True}}})
    assert found(project.findings(status=1), "stop", "reboot-taint")
    project.configure(gpu={"driver": {"upgrade": {"reboot": False}}})
    project.configure(gpu={"devicePlugin": {"standalone": "health", "pulse": 5}})
    [drain] = found(project.findings(status=1), "stop", "drain", "gpu-1", "gpu-2", "6.4.2")
    assert drain.token in project.up(status=None)
    assert "drain" in {finding["code"] for finding in project.diff()["findings"]}
    project.follow("drain")
    project.up()

    def plugins():
        pods = [
            pod
            for pod in project.get("pods", "-n", "kube-amd-gpu")
            if "k8s-device-plugin" in pod["spec"]["containers"][0]["image"]
        ]
        return sorted(pod["metadata"]["ownerReferences"][0]["name"] for pod in pods)

    labellers = ["gpu-operator-node-labeller", "gpu-operator-vf-node-labeller"]
    eventually(lambda: plugins() == ["amdgpu-device-plugin"] * 2 + labellers)
    eventually(lambda: offered(project) == ["8", "8"])
    assert project.changes() == set()

    project.pulumi("config", "rm", "--path", "gpu.driver")
    project.follow("driver", lines=slice(1))
    assert not found(project.findings(), "stop", "driver")
    project.pulumi("config", "rm", "--path", "gpu.driver")
    project.follow("driver", lines=slice(1, None))
    assert "Accepted: The operator will stop managing the driver" in project.up()
    assert "proxy-hunter2" not in project.export() + project.transcript


def test_two_pools_from_a_profile_and_a_node_that_moves(project):
    def faults(row):
        rows = json.loads(project.cli("verify", "--json", status=...).stdout)["rows"]
        return {
            each["code"]: each["fix"]
            for one in rows
            if one["name"] in row
            for each in one["results"]
            if each["status"] == "fail"
        }

    def pools(version):
        driver = {"source": "build", "version": "6.4.1", "repository": "registry.example.com/amdgpu"}
        trial = {"selector": {"pool": "trial"}, "driver": {"version": version}}
        profile = {"gpu": {"driver": driver, "pools": {"default": {"selector": {"pool": "main"}}, "trial": trial}}}
        settings = yaml.safe_load((ROOT / "Pulumi.yaml").read_text())
        settings["config"]["profiles"] = {"value": {"fleet": profile}}
        (project.folder / "Pulumi.yaml").write_text(yaml.safe_dump(settings))

    project.only("certManager", "gpuOperator")
    project.kubectl("label", "node", "gpu-1", "pool=main")
    project.kubectl("label", "node", "gpu-2", "pool=trial")
    pools("30.20.1")
    project.configure(extends=["fleet"])
    project.up()
    eventually(lambda: faults(("gpu-operator", "exporter")) == {})
    assert [each["spec"]["driver"]["version"] for each in project.get("deviceconfigs", "-A")] == ["6.4.1", "30.20.1"]

    project.run("bash", "-ec", "git init -q && git add Pulumi* && git -c user.name=a -c user.email=a@b commit -qm a")
    pools("30.20.2")
    assert "+    version: 30.20.2" in project.cli("render", "--diff", "HEAD").stdout.replace('"', "")
    assert project.run(project.command, "fleet", "matrix", "--since", "HEAD").stdout == '["prod"]\n'
    pools("30.20.1")

    project.kubectl("label", "node", "gpu-2", "pool-")
    assert found(project.findings(), "warn", "no-pool", "gpu-2")
    assert faults(("gpu-operator",)).keys() == {"no-pool"}
    project.kubectl("label", "node", "gpu-2", "pool=main")
    eventually(lambda: faults(("gpu-operator",)).keys() == {"node-assigned"})
    project.run("bash", "-ec", faults(("gpu-operator",))["node-assigned"].split("`")[1])
    eventually(lambda: faults(("gpu-operator", "exporter")) == {})

    project.pulumi("config", "rm", "extends")
    project.configure(
        gpu={"driver": {"source": "build", "version": "6.4.1", "repository": "registry.example.com/amdgpu"}}
    )
    # Both nodes are in the default pool by now, so this loses none and needs no consent.
    uid = project.uids("deviceconfigs", "-A")["DeviceConfig", "gpu-operator"]
    project.up()
    assert project.uids("deviceconfigs", "-A") == {("DeviceConfig", "gpu-operator"): uid}
