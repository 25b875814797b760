"""Many more nodes and pods for a sandbox, as large as real ones are. They have no GPUs."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import Json, manifest, merge
from airm_connect.sandbox import demo, processes
from airm_connect.sandbox.control_plane import CONTEXT


def _node(number: int) -> Json:
    """Make a node with NFD's labels, and the 50 images that a kubelet lists."""
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.FEATURE{index}": "true" for index in range(100)}
    images = [
        {
            "names": [
                f"registry.example.com/team/image-{index}@sha256:{index:064}",
                f"registry.example.com/team/image-{index}:v1",
            ]
        }
        for index in range(50)
    ]
    resources = {"cpu": "128", "memory": "1Ti", "pods": "110"}
    node = manifest("v1", "Node", f"cpu-{number}", status={"capacity": resources, "images": images})
    return merge(node, {"metadata": {"labels": labels | {"kubernetes.io/hostname": f"cpu-{number}"}}})


def _pod(number: int, nodes: int) -> Json:
    container = {
        "image": "registry.example.com/team/image-1:v1",
        "env": [{"name": f"SETTING_{index}", "value": f"value-{number}-{index}"} for index in range(15)],
        "resources": {"limits": {"cpu": "1", "memory": "1Gi"}},
        "ports": [{"containerPort": 8080}],
    }
    spec = {
        "nodeName": f"cpu-{number % nodes}",
        "containers": [container | {"name": name} for name in ("main", "proxy")],
    }
    labels = {"app": f"app-{number // 10}", "team": "research", "pod-template-hash": f"{number // 10:010}"}
    return merge(manifest("v1", "Pod", f"pod-{number}", spec=spec), {"metadata": {"labels": labels}})


def _run(api: Api, pod: Json) -> None:
    started = "2026-01-01T00:00:00Z"
    state = {"ready": True, "restartCount": 0, "state": {"running": {"startedAt": started}}}
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    status = {
        "phase": "Running",
        "conditions": [{"type": kind, "status": "True", "lastTransitionTime": started} for kind in kinds],
        "containerStatuses": [
            state | {"name": container["name"], "image": container["image"]} for container in pod["spec"]["containers"]
        ],
    }
    api.create("/api/v1/namespaces/default/pods", pod)
    api.patch(f"/api/v1/namespaces/default/pods/{pod['metadata']['name']}/status", {"status": status})


def add(nodes: int, pods: int) -> None:
    kubeconfig = demo.environment()["KUBECONFIG"]
    api = Api(CONTEXT, kubeconfig)
    # These would give each new node NFD's pod, and take the processors. Without the simulator, `verify` fails.
    for name in ("kube-controller-manager", "kube-scheduler", "simulator"):
        processes.stop(Path(kubeconfig).parent, name)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: api.create("/api/v1/nodes", _node(number)), range(nodes)))
        list(pool.map(lambda number: _run(api, _pod(number, nodes)), range(pods)))
