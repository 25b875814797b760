"""GPU settings and the proxy, on a cluster with tainted physical and virtual nodes."""

from airm_connect.kube.manifests import manifest
from tests.engine.harness import eventually, has

CORE_DNS = ".:53 {\n    kubernetes corp.internal in-addr.arpa {\n    }\n}\n"


def offered(project):
    return [node["status"]["allocatable"].get("amd.com/gpu") for node in project.get("nodes")]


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
    assert has(project.findings(), "ok Partitions: split gives 64 amd.com/cpx_nps4")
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
    assert [levels[name] for name in ("kube-amd-gpu", "cert-manager", "airm-metrics")] == [
        "privileged",
        "baseline",
        "restricted",
    ]
    assert project.changes() == set()
    assert project.changes(env=project.kubeconfig_with("away", server="https://127.0.0.1:1")) == set()

    project.configure(gpu={"driver": {"version": "6.4.2", "upgrade": {"automatic": True}}})
    assert has(project.findings(status=1), "stop GPU driver", "never reboot it")
    project.configure(gpu={"driver": {"upgrade": {"reboot": False}}})
    project.configure(gpu={"devicePlugin": {"standalone": "health", "pulse": 5}})
    assert "will drain every GPU node" in project.pulumi("preview", "--diff")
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
    project.follow("GPU driver", lines=slice(1))
    assert not has(project.findings(), "unload")
    project.pulumi("config", "rm", "--path", "gpu.driver")
    project.follow("GPU driver", lines=slice(1, None))
    assert "Accepted: The operator will stop managing the driver" in project.up()
    assert "proxy-hunter2" not in project.export() + project.transcript
