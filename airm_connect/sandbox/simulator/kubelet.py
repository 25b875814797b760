"""Nodes, and pods that start only when a real one could."""

import itertools
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from airm_connect.kube.manifests import Json, dig, manifest
from airm_connect.sandbox import processes
from airm_connect.sandbox.simulator import agent, gpu_jobs
from airm_connect.sandbox.simulator import programs as real_programs
from airm_connect.sandbox.simulator.world import World, path, programs

GPUS = "sandbox.airm-connect/gpus"
VIRTUAL = "sandbox.airm-connect/virtual"
UNHEALTHY = "sandbox.airm-connect/unhealthy-gpus"
LOST = "sandbox.airm-connect/lost-gpus"
START_SECONDS = "sandbox.airm-connect/start-seconds"
UNPULLABLE = "sandbox.airm-connect/unpullable"
"""A node annotation that plants a fault: the node cannot pull an image whose name holds this text."""

_PULLING = ("ContainerCreating", "starting")
_KAIWO = ["kaiwojobs.kaiwo.silogen.ai", "kaiwoservices.kaiwo.silogen.ai"]
_AIM = ["aimservices.aim.eai.amd.com", "httproutes.gateway.networking.k8s.io"]
_WATCHES = {
    "airm-agent": [*_KAIWO, *_AIM],
    "aim-engine": [*_AIM, "inferenceservices.serving.kserve.io"],
    "appwrapper": ["appwrappers.workload.codeflare.dev"],
    "cert-manager-controller": ["certificates.cert-manager.io"],
    "gpu-operator": ["deviceconfigs.amd.com"],
    "kaiwo-operator": [
        *_KAIWO,
        "clusterqueues.kueue.x-k8s.io",
        "rayjobs.ray.io",
        "appwrappers.workload.codeflare.dev",
    ],
    "kserve-controller": ["inferenceservices.serving.kserve.io"],
}
_addresses = (f"10.244.{number // 250}.{number % 250 + 1}" for number in itertools.count())
_address_of: dict[str, str] = {}
_first_seen: dict[str, float] = {}


def register_nodes(world: World, count: int) -> None:
    volume = {"capacity": {"storage": "1Ti"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/simulated"}}
    world.api.create("/api/v1/persistentvolumes", manifest("v1", "PersistentVolume", "simulated", spec=volume))
    for number in range(1, count + 1):
        name = f"gpu-{number}"
        resources = {"cpu": "128", "memory": "1Ti", "pods": "110"}
        status = {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "Hostname", "address": name}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        }
        node = manifest("v1", "Node", name, status=status)
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
        node["metadata"] |= {"labels": labels, "annotations": {GPUS: "8"}}
        world.api.create(path("nodes"), node)


def reconcile(world: World) -> None:
    for pod in world.all("pods"):
        metadata = pod["metadata"]
        if "nodeName" not in pod["spec"]:
            continue
        if metadata.get("deletionGracePeriodSeconds"):
            world.api.delete(path("pods", metadata["name"], metadata["namespace"]), {"gracePeriodSeconds": 0})
        elif pod["status"]["phase"] not in ("Succeeded", "Failed"):
            _advance(world, pod)


def _advance(world: World, pod: Json) -> None:
    current = (pod["status"].get("containerStatuses") or [{}])[0].get("state", {})
    if "running" in current:
        return
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    state: Json
    if obstacle := next(_obstacles(world, pod), None):
        phase = "Running" if obstacle[0] == "CrashLoopBackOff" else "Pending"
        state = {"waiting": {"reason": obstacle[0], "message": obstacle[1]}}
    elif pod["spec"]["restartPolicy"] == "Always" or gpu_jobs.keeps_running(world, pod):
        phase, state = "Running", {"running": {"startedAt": now}}
    else:
        _run_hook(world, pod)
        command = pod["spec"]["containers"][0].get("command", [])
        failed = _connection_fails(world, command) or gpu_jobs.fault(world, pod) == "absent"
        phase = "Failed" if failed else "Succeeded"
        reason = "Error" if failed else "Completed"
        state = {"terminated": {"exitCode": int(failed), "reason": reason, "finishedAt": now}}
    if state == current:
        return
    if obstacle == _PULLING:
        _record_pull(world, pod, now)
    ready = "running" in state
    address = _address_of.setdefault(pod["metadata"]["uid"], next(_addresses))
    status = {
        "phase": phase,
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": [
            {
                "type": kind,
                "status": str(ready or kind in ("PodScheduled", "Initialized")),
                "lastTransitionTime": now,
            }
            for kind in ("PodScheduled", "Initialized", "ContainersReady", "Ready")
        ],
        "containerStatuses": [
            {"name": container["name"], "image": container["image"], "ready": ready, "restartCount": 0, "state": state}
            for container in pod["spec"]["containers"]
        ],
    }
    world.patch("pods", pod, {"status": status}, "/status")


def _record_pull(world: World, pod: Json, now: str) -> None:
    """Record the kubelet's event, which alone tells a pull from any other wait."""
    metadata, image = pod["metadata"], pod["spec"]["containers"][0]["image"]
    about = {"kind": "Pod"} | {key: metadata[key] for key in ("name", "namespace", "uid")}
    fields = {"reason": "Pulling", "message": f'Pulling image "{image}"', "type": "Normal", "lastTimestamp": now}
    event = manifest("v1", "Event", f"{metadata['name']}.pulling", involvedObject=about, **fields)
    world.api.apply(f"/api/v1/namespaces/{metadata['namespace']}/events/{event['metadata']['name']}", event)


def _connection_fails(world: World, command: list[str]) -> bool:
    """Tell whether a pod's `nc` fails. It reaches loopback and the built-in store, and nothing else."""
    match command:
        case ["nc", "-z", *_, host, port] if host == "127.0.0.1":
            return not processes.listens(host, int(port))
        case ["nc", "-z", *_, host, _]:
            return not any(host.startswith(f"{pod['spec'].get('subdomain')}.") for pod in world.running("prometheus"))
    return False


def _run_hook(world: World, pod: Json) -> None:
    """Do the work of the GPU chart's destructive Jobs. No other Job does anything."""
    match dig(pod, "metadata", "labels", "job-name"):
        case "delete-leftover-deviceconfigs":
            for config in world.all("deviceconfigs"):
                world.api.delete(path("deviceconfigs", config["metadata"]["name"], config["metadata"]["namespace"]))
        case "delete-custom-resource-definitions":
            for crd in world.all("customresourcedefinitions"):
                name = crd["metadata"]["name"]
                if name.partition(".")[2] in ("amd.com", "nfd.k8s-sigs.io", "kmm.sigs.x-k8s.io"):
                    world.api.delete(path("customresourcedefinitions", name))


def _obstacles(world: World, pod: Json) -> Iterator[tuple[str, str]]:
    for reason, kind, name in _references(pod["spec"]):
        if not world.find(f"{kind}s", name, pod["metadata"]["namespace"]):
            yield reason, f'{kind} "{name}" not found'
    annotations = dig(world.find("nodes", pod["spec"]["nodeName"]), "metadata", "annotations") or {}
    since = _first_seen.setdefault(pod["metadata"]["uid"], time.monotonic())
    if time.monotonic() < since + float(annotations.get(START_SECONDS, 0)):
        yield _PULLING
    unpullable = annotations.get(UNPULLABLE)
    for container in pod["spec"]["containers"]:
        if unpullable and unpullable in container["image"]:
            yield "ImagePullBackOff", f'Back-off pulling image "{container["image"]}"'
    for secret in pod["spec"].get("imagePullSecrets", ()):
        if not world.find("secrets", secret["name"], pod["metadata"]["namespace"]):
            yield "ImagePullBackOff", f"Unable to retrieve some image pull secrets ({secret['name']})"
    if "aim-epyc-base" in programs(pod):
        yield "CrashLoopBackOff", "AIM Engine's CPU detector does not turn ready on these nodes"
    for program in programs(pod):
        for crd in _WATCHES.get(program, ()):
            if not world.find("customresourcedefinitions", crd):
                yield "CrashLoopBackOff", f"no matches for {crd}"
    if "cert-manager-startupapicheck" in programs(pod) and not world.running("cert-manager-webhook"):
        yield "CrashLoopBackOff", "cert-manager's webhook does not answer"
    if starting := real_programs.obstacle(world, pod) or agent.obstacle(world, pod):
        yield starting


def _references(spec: Json) -> Iterator[tuple[str, str, str]]:
    """Yield the waiting reason, kind and name of each Secret and ConfigMap that the pod cannot start without."""
    sources = [("ContainerCreating", volume) for volume in spec.get("volumes", ())]
    for container in spec["containers"]:
        for variable in container.get("env", ()):
            sources.append(("CreateContainerConfigError", variable.get("valueFrom", {})))
    for reason, source in sources:
        for key in source.keys() & {"secret", "secretKeyRef", "configMap", "configMapKeyRef"}:
            if not source[key].get("optional"):
                yield (
                    reason,
                    key.removesuffix("KeyRef").lower(),
                    source[key].get("secretName") or source[key]["name"],
                )
