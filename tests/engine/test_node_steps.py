"""The steps that the guide and `nodes NODE` give for a GPU node, run as they are printed, beside every part."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

from airm_connect.kube.manifests import dig
from tests.engine.harness import eventually
from tests.support import ROOT

PROFILE = "dcm.amd.com/gpu-config-profile"


def steps(heading, node):
    section = (ROOT / "docs/guides/gpu-nodes.md").read_text().partition(f"### {heading}\n")[2]
    return re.findall(r"(?s)```sh\n(.*?)```", section)[0].replace("NODE", node)


def test_a_node_moves_to_another_pool_and_is_partitioned(project):
    def node():
        return project.get("node", name)

    def pods_there(*where):
        return project.get("pods", *where, "--field-selector", f"spec.nodeName={name}")

    def printed(purpose):
        text = project.cli("nodes", name, status=...).stdout
        return re.search(rf"(?m)^To {purpose}.*\n((  .*\n)+)", text)[1]

    def gpu_faults():
        rows = json.loads(project.cli("verify", "--json", status=...).stdout)["rows"]
        [results] = [row["results"] for row in rows if row["name"] == "nodes"]
        return {(result["status"], result["code"]) for result in results if result["status"] != "pass"}

    project.kubectl("label", "nodes", "--all", "gpu-pool=mi300x")
    pools = {"default": {"selector": {"gpu-pool": "mi300x"}}, "mi355x": {"selector": {"gpu-pool": "mi355x"}}}
    split = {"groups": [{"compute": "spx", "gpus": 8}]}  # The sandbox partitions nothing.
    project.configure(
        defaultVersions={"gpuOperator": "v1.5.1"},
        gpu={"pools": pools, "partitions": {"split": split}, "testRunner": True, "testRecipe": "iet_stress"},
    )
    project.up()
    [forwarder] = project.get("pods", "-n", "airm-metrics")
    name = forwarder["spec"]["nodeName"]
    eventually(lambda: len(pods_there("-A", "-l", "daemonset-name")) == 3)
    assert "emptydir" in project.run("kubectl", "drain", name, "--ignore-daemonsets", status=None).stderr

    project.run("bash", "-c", steps("Moving a node to another pool", name))
    eventually(lambda: len(pods_there("-A", "-l", "daemonset-name=gpu-operator-mi355x")) == 3)

    # The test plays the config manager, whose label still tells of an earlier profile.
    project.kubectl("label", "node", name, f"{PROFILE}=whole", f"{PROFILE}-state=success")
    with ThreadPoolExecutor(1) as background:
        partitioning = background.submit(project.run, "bash", "-c", printed("apply profile split"))
        eventually(lambda: partitioning.done() or node()["metadata"]["labels"].get(PROFILE) == "split")
        assert pods_there("-A", "-l", "daemonset-name") == []
        project.kubectl("label", "node", name, f"{PROFILE}-state=failure")
        assert ("warn", "partition-failed") in gpu_faults()
        assert "amd-dcm" in str(node()["spec"])
        project.run("bash", "-c", printed("see what the config manager"))
        project.kubectl("label", "node", name, f"{PROFILE}-state=success", "--overwrite")
        partitioning.result()
    eventually(lambda: not node()["spec"].get("taints") and dig(node(), "status", "allocatable", "amd.com/gpu") == "8")

    project.kubectl("annotate", "node", name, "sandbox.airm-connect/unhealthy-gpus=1")
    status = {"status": {"nodeModuleStatus": {name: {"status": "Drain-Failed"}}}}
    config = ("deviceconfig", "gpu-operator-mi355x", "-n", "kube-amd-gpu")
    project.kubectl("patch", *config, "--subresource=status", "--type=merge", "-p", json.dumps(status))
    eventually(lambda: dig(node(), "status", "allocatable", "amd.com/gpu") == "7")
    assert gpu_faults() == {("warn", "gpu-unhealthy"), ("warn", "driver-failed")}

    project.run("bash", "-c", printed("drain"))
    project.run("bash", "-c", printed("put the node back"))
    assert node()["spec"] == {}
