"""A cluster that has Windows and arm64 nodes beside its GPU nodes, with the real scheduler."""

from airm_connect.kube.manifests import manifest, merge
from tests.engine.harness import eventually
from tests.support import found

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def join(project, name, system, architecture, labels=None, taints=()):
    """The node is far larger than the others, so that the scheduler prefers it."""
    room = {"cpu": "4096", "memory": "64Ti", "pods": "500"}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    labels = {"kubernetes.io/os": system, "kubernetes.io/arch": architecture} | (labels or {})
    node = manifest("v1", "Node", name, spec={"taints": list(taints)}, status=status)
    project.sandbox.api().create("/api/v1/nodes", merge(node, {"metadata": {"labels": labels}}))


def images_on(project, node):
    pods = project.get("pods", "-A", f"--field-selector=spec.nodeName={node}")
    return " ".join(container["image"] for pod in pods for container in pod["spec"]["containers"])


def test_no_pod_lands_where_its_image_cannot_run(project):
    join(project, "desktop", "windows", "amd64")
    join(project, "head", "linux", "arm64", {CONTROL_PLANE: ""}, [{"key": CONTROL_PLANE, "effect": "NoSchedule"}])
    join(project, "graviton", "linux", "arm64", {"pool": "system"})

    as_it_was = project.stack_file.read_text()
    project.configure(policy={"nodeSelector": {"pool": "system"}})
    stops = found(project.findings(status=1), "stop", "no-node", "arm64")
    assert {stop.subject for stop in stops} == {"AMD GPU Operator", "Kaiwo", "AIM Engine", "AIRM agent"}
    project.stack_file.write_text(as_it_was)

    project.up()
    join(project, "late-desktop", "windows", "amd64")
    join(project, "late-graviton", "linux", "arm64")
    project.kubectl("create", "job", "beat", "--from=cronjob/agent-heartbeat-agent", "-n", "airm")
    eventually(lambda: "node-feature-discovery" in images_on(project, "late-graviton"))
    eventually(lambda: "curl" in images_on(project, "gpu-1") + images_on(project, "gpu-2"))
    assert images_on(project, "desktop") == images_on(project, "late-desktop") == ""
    on_arm = " ".join(images_on(project, node) for node in ("head", "graviton", "late-graviton"))
    assert [owner for owner in ("rocm/", "amdenterpriseai/", "silogen/", "curl") if owner in on_arm] == []
    assert not found(project.findings(), "warn", "wrong-platform")
    assert project.changes() == set()
