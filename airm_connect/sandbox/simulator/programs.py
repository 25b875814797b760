"""Runs the real Prometheus, Collector, HAProxy, BusyBox and controllers for the pods that name their images.

Each has its pod's service account, and a loopback address of its own. Its config changes only in file paths, the
way to the API server and the proxy that leads to simulated pods.
"""

import base64
import re
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import yaml

from airm_connect.kube import manifests
from airm_connect.kube.manifests import Json, dig
from airm_connect.sandbox import processes
from airm_connect.sandbox.simulator import controllers
from airm_connect.sandbox.simulator.world import World, path, programs

_COMMANDS = {"prometheus": "prometheus", "opentelemetry-collector-contrib": "otelcol"}


def command_of(world: World, pod: Json) -> str | None:
    """Return the real program that runs for the pod, if there is one."""
    if controller := controllers.of(world, pod):
        return controller.command
    if is_heartbeat_probe(pod):
        return shutil.which("busybox") and "busybox"
    return next((_COMMANDS[name] for name in programs(pod) if name in _COMMANDS), None)


def is_heartbeat_probe(pod: Json) -> bool:
    return "/heartbeats" in str(pod["spec"]["containers"][0].get("env"))


def address(pod: Json) -> str:
    """Return the address at which the pod's process listens. It comes from the pod's UID, so sandboxes differ."""
    return "127." + ".".join(str(2 + byte % 250) for byte in bytes.fromhex(pod["metadata"]["uid"][:6]))


def obstacle(world: World, pod: Json) -> tuple[str, str] | None:
    """Start the pod's program if it has one, and say why it is not serving yet."""
    if not (command := command_of(world, pod)):
        return None
    folder = world.folder / "pods" / pod["metadata"]["uid"]
    if not folder.exists():
        _start(world, pod, command, folder)
    controller = controllers.of(world, pod)
    if not any(processes.running(folder)):
        log = folder / "main.log"
        if controller and time.time() > log.stat().st_mtime + 2:  # Kueue exits until its own chart's CRDs are served.
            _start(world, pod, command, folder)
        return "CrashLoopBackOff", log.read_text()[-500:]
    port = controller.port if controller else pod["spec"]["containers"][0]["ports"][0]["containerPort"]
    listening = not port or processes.listens(address(pod), port)
    return None if listening else ("ContainerCreating", f"{command} is starting")


def sidecar(pod: Json) -> Json | None:
    containers: list[Json] = pod["spec"].get("initContainers", [])
    for container in containers:
        if "/haproxy:" in container["image"] and container.get("restartPolicy") == "Always":
            return container
    return None


def start_sidecar(world: World, pod: Json, container: Json) -> bool:
    """Start HAProxy on the pod's config, with the pod's own address as its loopback.

    Return False, and start nothing, if HAProxy would dial beyond loopback.
    """
    folder: Path = world.folder / "pods" / pod["metadata"]["uid"]
    mount = container["volumeMounts"][0]
    if not folder.exists():
        _mount(world, pod, folder)
        config = Path(container["command"][-1].replace(mount["mountPath"], str(folder / mount["name"]))).read_text()
        if re.search(r"server \w+ (127\.0\.0\.1|localhost):", config):
            config = config.replace(mount["mountPath"], str(folder / mount["name"]))
            (folder / "adapted.cfg").write_text(config.replace("bind 127.0.0.1:", f"bind {address(pod)}:"))
            processes.start(
                folder, "sidecar", *container["command"][:-1], folder / "adapted.cfg", env={"POD_IP": address(pod)}
            )
            port = container["startupProbe"]["tcpSocket"]["port"]
            processes.wait_for(lambda: processes.listens(address(pod), port), f"HAProxy, in {folder}", 10)
    return (folder / "adapted.cfg").exists()


def reconcile(world: World) -> None:
    """End the programs of pods that are going, and keep the others' mounted files current."""
    pods = {pod["metadata"]["uid"]: pod for pod in world.all("pods") if "deletionTimestamp" not in pod["metadata"]}
    for folder in world.folder.glob("pods/*"):
        if folder.name in pods:
            _mount(world, pods[folder.name], folder)
        else:
            processes.stop(folder)
            shutil.rmtree(folder)


def adapt(config: str, mounts: dict[str, Path], kubeconfig: Path, proxy: str) -> str:
    data = manifests.parse(_relocated(config, mounts))[0]
    for job in (dig(data, "receivers", "prometheus", "config") or data).get("scrape_configs", ()):
        job["proxy_url"] = proxy
        for discovery in job.get("kubernetes_sd_configs", ()):
            discovery["kubeconfig_file"] = str(kubeconfig)
    return manifests.dump(data)


def _relocated(text: str, mounts: dict[str, Path]) -> str:
    return re.sub(rf"(?<![^= ])({'|'.join(map(re.escape, mounts))})(?=/|$)", lambda match: str(mounts[match[1]]), text)


def _mounts(pod: Json, folder: Path) -> dict[str, Path]:
    mounts = pod["spec"]["containers"][0].get("volumeMounts", ())
    return {mount["mountPath"]: folder / mount["name"] for mount in mounts}


def _mount(world: World, pod: Json, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for volume in pod["spec"].get("volumes", ()):
        target = folder / volume["name"]
        target.mkdir(parents=True, exist_ok=True)
        if "secret" in volume:
            kind, name = "secrets", dig(volume, "secret", "secretName")
        else:
            kind, name = "configmaps", dig(volume, "configMap", "name")
        version = dig(world.find(kind, name, pod["metadata"]["namespace"]), "metadata", "resourceVersion")
        stamp = target / f".{version}"
        if not version or stamp.exists():
            continue
        source = world.api.request("GET", path(kind, name, pod["metadata"]["namespace"]))
        for file, text in source.get("data", {}).items():
            text = base64.b64decode(text).decode() if kind == "secrets" else text
            # A config that cannot be adapted is withheld, since its program might then dial beyond loopback.
            with suppress(yaml.YAMLError, LookupError, TypeError):
                if file.endswith(".yaml"):
                    text = adapt(text, _mounts(pod, folder), folder / "kubeconfig", world.proxy)
                (target / file).write_text(text)
        stamp.touch()


def initialise(pod: Json, folder: Path) -> None:
    """Run this machine's awk for an init container that runs BusyBox's. If that fails, the program finds no config."""
    for container in pod["spec"].get("initContainers", ()):
        if container.get("command", [""])[0] == "awk":
            mounts = {mount["mountPath"]: folder / mount["name"] for mount in container["volumeMounts"]}
            subprocess.run([_relocated(word, mounts) for word in container["command"]], check=False)


def _variables_of_probe(world: World, pod: Json, folder: Path) -> dict[str, str]:
    """Have the probe listen on its pod's address, call the agent's Service through the proxy, and do so more often."""
    given = {
        entry["name"]: _relocated(entry["value"], _mounts(pod, folder)) for entry in pod["spec"]["containers"][0]["env"]
    }
    url = f"{world.proxy}/services/{pod['metadata']['namespace']}/{given['URL'].removeprefix('http://')}"
    return given | {"URL": url, "LISTEN": f"{address(pod)}:{given['LISTEN']}", "PAUSE": "5"}


def _start(world: World, pod: Json, command: str, folder: Path) -> None:
    # With its own service account's token, so that too little RBAC shows.
    account = f"/api/v1/namespaces/{pod['metadata']['namespace']}/serviceaccounts/{pod['spec']['serviceAccountName']}"
    issued = world.api.request("POST", f"{account}/token", {"spec": {"expirationSeconds": 30 * 86400}})
    token = issued["status"]["token"]
    _mount(world, pod, folder)
    kubeconfig = manifests.parse((world.folder / "kubeconfig").read_bytes())[0]
    kubeconfig["users"][0]["user"] = {"token": token}
    (folder / "kubeconfig").write_text(manifests.dump(kubeconfig))
    container = pod["spec"]["containers"][0]
    variables = {"POD_IP": address(pod)}
    if controller := controllers.of(world, pod):
        args, own = controller.start(pod, folder, address(pod))
        variables |= own
    elif command == "busybox":
        args = container["command"]
        variables |= _variables_of_probe(world, pod, folder)
    else:
        args = [_relocated(argument, _mounts(pod, folder)) for argument in container["args"]]
    initialise(pod, folder)
    if command == "prometheus":  # The pod's own address is its loopback too.
        args = [argument for argument in args if not argument.startswith("--web.listen-address=")]
        args.append(f"--web.listen-address={address(pod)}:9090")
    # Whatever is not on loopback goes to the sandbox's proxy, and no further.
    variables |= {"HTTP_PROXY": world.proxy, "HTTPS_PROXY": world.proxy, "NO_PROXY": "127.0.0.1"}
    processes.start(folder, "main", command, *args, env=variables)
