"""The device plugin and the labeller as DaemonSets of our own, for what the operator does not let one set."""

from collections.abc import Iterator

from airm_connect.cluster.owners import applied_by_a_stack
from airm_connect.cluster.view import View
from airm_connect.config import gpus
from airm_connect.config.gpu import Gpu
from airm_connect.kube.manifests import Json, manifest, name_of, present
from airm_connect.parts.gpu_operator import images, pools
from airm_connect.parts.gpu_operator.pools import NodePool
from airm_connect.parts.kit import rbac
from airm_connect.parts.kit.install import Install, Phase
from airm_connect.parts.kit.nodes import NODE_LABELS
from airm_connect.parts.kit.pods import literal

PLUGIN = "amdgpu-device-plugin"
LABELLER = "amdgpu-labeller"


def support(pool: NodePool, namespace: str) -> list[Json]:
    if not pool.gpu.device_plugin.standalone_labeller:
        return []
    name = pool.named(LABELLER)
    role, binding = rbac.reader(f"airm-connect-{name}", {"": ["nodes"]}, account=(namespace, name))
    role["rules"][0]["verbs"].append("update")
    return [manifest("v1", "ServiceAccount", name, namespace), role, binding]


def daemon_sets(gpu: Gpu, namespace: str, pins: images.Pins) -> Iterator[Json]:
    for pool in pools.of(gpu):
        if pool.gpu.device_plugin.standalone != "none":
            yield _plugin(pool, namespace, pins.device_plugin)
        if pool.gpu.device_plugin.standalone_labeller:
            yield _labeller(pool, namespace, pins.node_labeller)


def leaving(view: View, install: Install) -> list[Json]:
    """Return the standalone plugins of earlier runs that this one deletes."""
    wanted = set(map(name_of, install.in_phase(Phase.LAST)))
    return [
        daemon_set
        for daemon_set in view.daemon_sets
        if name_of(daemon_set).startswith(f"{install.namespace}/{PLUGIN}")
        and name_of(daemon_set) not in wanted
        and applied_by_a_stack(daemon_set)
    ]


def _plugin(pool: NodePool, namespace: str, image: str) -> Json:
    settings = pool.gpu.device_plugin
    health = settings.standalone == "health"
    default_pulse = 10 if health else 0
    pulse = default_pulse if settings.pulse is None else settings.pulse
    flags = [f"-pulse={pulse}", f"-resource_naming_strategy={settings.resource_naming_strategy}"]
    if settings.kubelet_url:
        flags.append(f"--kubelet-url={literal(settings.kubelet_url)}")
    container = {
        "image": settings.image or image,
        "command": ["./k8s-device-plugin"],
        "args": ["-logtostderr=true", *flags],
        **present(
            env=settings.device_count and [{"name": "AMD_GPU_DEVICE_COUNT", "value": str(settings.device_count)}]
        ),
    }
    # The kubelet keeps this directory in place whatever its --root-dir.
    paths = {"device-plugins": f"{gpus.KUBELET_ROOT}/device-plugins", "sys": "/sys"}
    if health:
        paths |= {"kfd": "/dev/kfd", "dri": "/dev/dri", "health": "/var/lib/amd-metrics-exporter"}
    return _daemon_set(pool.named(PLUGIN), namespace, pool, container, paths, {"automountServiceAccountToken": False})


def _labeller(pool: NodePool, namespace: str, image: str) -> Json:
    container = {
        "image": image,
        "command": ["./k8s-node-labeller"],
        "args": [f"-{flag}" for flag in dict.fromkeys((*gpus.LABELLER_ALWAYS, *pool.gpu.device_plugin.labeller_flags))],
        "env": [{"name": "DS_NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
    }
    return _daemon_set(
        pool.named(LABELLER),
        namespace,
        pool,
        container,
        {"sys": "/sys", "dev": "/dev"},
        {"serviceAccountName": pool.named(LABELLER)},
    )


def _daemon_set(
    name: str, namespace: str, pool: NodePool, container: Json, host_paths: dict[str, str], account: Json
) -> Json:
    labels = {"app.kubernetes.io/name": name}
    any_gpu_node = [
        {"matchExpressions": [{"key": label, "operator": "In", "values": ["true"]}]}
        for kind, label in NODE_LABELS.items()
        if kind in pool.gpu.nodes
    ]
    container = container | {
        "name": name,
        "workingDir": "/root",
        "securityContext": {"privileged": True, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": volume, "mountPath": path} for volume, path in host_paths.items()],
    }
    pod = account | {
        "priorityClassName": "system-node-critical",
        "nodeSelector": {"kubernetes.io/arch": "amd64", **pool.labels},
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": any_gpu_node}}
        },
        "containers": [container],
        "volumes": [{"name": volume, "hostPath": {"path": path}} for volume, path in host_paths.items()],
        **present(tolerations=pools.tolerations(pool.gpu)),
    }
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return manifest("apps/v1", "DaemonSet", name, namespace, spec=spec)
