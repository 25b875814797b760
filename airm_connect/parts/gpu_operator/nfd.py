"""Whether NFD labels every GPU node. A node that it misses gets no plugin, and is not even known to have GPUs."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from itertools import chain

from airm_connect import airm
from airm_connect.charts import platforms
from airm_connect.cluster.arguments import Arguments
from airm_connect.cluster.owners import owner_of
from airm_connect.cluster.view import View
from airm_connect.config.gpu import Gpu
from airm_connect.findings.catalogue import fault, passed
from airm_connect.findings.finding import Finding, few
from airm_connect.kube import scheduling, workloads
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.gpu_operator import pools
from airm_connect.parts.gpu_operator.subcharts import NFD
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.nodes import gpu_nodes, lasting_taints
from airm_connect.parts.kit.spec import PartSpec
from airm_connect.parts.kit.verify_context import VerifyContext

_SUBCHART = "node-feature-discovery"
_LABELLED = "nfd.node.kubernetes.io/feature-labels"
"""The annotation on each node that NFD has looked at."""
_BY_TAINT = "with the taint"
_NO_POD = "no pod of the worker"
_OF_AMD = re.compile(r"amd\.com/|amd-?v?gpu|instinct|mi[23]\d\d", re.IGNORECASE)
_OF_GPUS = re.compile("gpu|accelerator", re.IGNORECASE)
_OF_NVIDIA = re.compile("nvidia", re.IGNORECASE)
# The taints of a node that is the cluster's own, or virtual.
_RESERVED = re.compile(r"control-?plane|io/(master|etcd)|CriticalAddonsOnly|virtual-kubelet|compute-type=fargate")
# The labels whose values describe a node. Others, such as a cluster's name, may say "gpu" on every node.
_DESCRIBING = re.compile("(type|pool|nodegroup|role|sku|accelerator|gpu)$")


def before_run(part: PartSpec, context: PreflightContext) -> Iterator[Finding]:
    """Check the NFD that the cluster will have: the one in our chart, or the site's."""
    view, install, decision = context.view, context.install_of(part), context.decision(part.key)
    gpu = context.config.gpu
    if install and decision.ours and dig(install.values, _SUBCHART, "enabled") is not False:
        worker = dig(install.values, _SUBCHART, "worker") or {}
        faults = _missed(view, gpu, lambda node: _obstacle([worker], node), "NFD's worker")
    elif (decision.ours or decision.reused) and (masters := view.reconcilers(NFD)):
        specs = [worker["spec"]["template"]["spec"] for worker in _workers(view)]
        faults = _missed(view, gpu, lambda node: _obstacle(specs, node), _title(view), known_too=True)
        if not any(map(workloads.is_available, masters)):
            message = f"NFD labels no node while {name_of(masters[0])} has no available pod."
            yield Finding("warn", "GPU nodes", message, "Have its owner repair that pod.", code="pod-down")
    else:
        return
    for found in faults:
        yield replace(found, level="warn", subject="GPU nodes", message=f"{found.message}.")


def check(context: VerifyContext) -> Iterator[Finding]:
    view = context.view
    if not view.reconcilers(NFD):  # The site labels its nodes by other means.
        return
    workers = _workers(view)
    specs = [worker["spec"]["template"]["spec"] for worker in workers]
    pods = {pod["spec"].get("nodeName"): pod for pod in chain.from_iterable(map(context.pods_of, workers))}

    def kept_off(node: Json) -> str:
        if not (pod := pods.get(node["metadata"]["name"])):
            return _obstacle(specs, node) or _NO_POD
        waits = workloads.pod_obstacle(pod["status"])
        return f"a worker that is not ready ({waits})" if waits else ""

    for found in _missed(view, context.config.gpu if context.config else None, kept_off, _title(view)):
        # Most clusters keep pools for other work behind taints. With no GPU node known, those may be the GPU nodes.
        if found.code == "nodes-unseen" and _BY_TAINT in found.message and context.gpu_nodes:
            yield passed(f"{found.message}; nothing suggests GPUs there")
        else:
            cause = "pod-missing" if _NO_POD in found.message else "image-pull"
            yield replace(found, follows=(f"gpu-operator/{cause}",))


def _workers(view: View) -> list[Json]:
    def is_worker(daemon_set: Json) -> bool:
        words = " ".join((daemon_set["metadata"]["name"], *view.arguments(NFD, daemon_set).words))
        has_image = workloads.tag_of(daemon_set, NFD.image or "") is not None
        return "nfd-worker" in words or (has_image and "topology" not in words)

    return list(filter(is_worker, view.daemon_sets))


def _title(view: View) -> str:
    names = [f"{name_of(worker)}, from {owner_of(worker)}" for worker in _workers(view)]
    return f"NFD's worker ({few(names) or 'there is none'})"


def _obstacle(workers: list[Json], node: Json) -> str:
    """Describe what keeps all these pod specs off a node for good. A DaemonSet's pod ignores a cordon."""
    lasting = node | {"spec": {"taints": lasting_taints(node)}}
    obstacles = [scheduling.obstacle(worker, lasting) for worker in workers] or ["no worker"]
    return obstacles[0] if all(obstacles) else ""


def _missed(
    view: View, gpu: Gpu | None, kept_off: Callable[[Json], str], worker: str, *, known_too: bool = False
) -> Iterator[Finding]:
    """Name the nodes that NFD has never looked at, and with `known_too` the GPU nodes that it can no longer reach."""
    sign_of_gpus = _signs(view, gpu)
    missed: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for node in view.nodes:
        labels, name = node["metadata"].get("labels") or {}, node["metadata"]["name"]
        has_gpus = "true" in (labels.get(airm.GPU_NODE_LABEL), labels.get(airm.VIRTUAL_GPU_NODE_LABEL))
        is_known = has_gpus or airm.GPU_NODE_LABEL in labels or _LABELLED in node["metadata"].get("annotations", ())
        if (is_known and not (known_too and has_gpus)) or not (cause := kept_off(node)):
            continue
        if (sign := sign_of_gpus(node)) is not None:
            missed[bool(sign), cause].append(f"{name} ({sign})" if sign else name)
    for (is_likely, cause), names in missed.items():
        evidence = f"{worker} misses {few(names)}, with {cause}"
        yield fault("gpu-node-unseen" if is_likely else "nodes-unseen", evidence)


def _signs(view: View, gpu: Gpu | None) -> Callable[[Json], str | None]:
    """Return a function that says why a node seems to have AMD GPUs: empty if nothing shows, None if it has none."""
    known = {node["metadata"]["name"]: node for node in gpu_nodes(view)}
    sizes = {_size(node): name for name, node in known.items() if dig(node, "status", "capacity", "cpu")}
    tolerations = pools.tolerations(gpu) if gpu else []
    for config in view.device_configs:
        tolerations += dig(config, "spec", "devicePlugin", "devicePluginTolerations") or ()
    gpu_pod = {"tolerations": [toleration for toleration in tolerations if toleration.get("key")]}
    named_pools = [pool for pool in pools.of(gpu) if pool.labels] if gpu else []

    describes = _searcher(_DESCRIBING)

    def sign(node: Json) -> str | None:
        labels = node["metadata"].get("labels") or {}
        taints = [f"{taint['key']}={taint.get('value', '')}" for taint in lasting_taints(node)]
        marks = [*taints, *(f"{key}={value}" for key, value in labels.items() if describes(key))]
        marks += (key for key, value in labels.items() if value in ("", "true"))
        if node["metadata"]["name"] in known:
            return "has AMD GPUs"
        if platforms.of_node(node) != "linux/amd64":
            return None
        if mark := _first(_OF_AMD, marks):
            return f"marked {mark}"
        if _first(_RESERVED, taints) or _first(_OF_NVIDIA, marks):
            return None
        if mark := _first(_OF_GPUS, marks):
            return f"marked {mark}"
        if taints and not _obstacle([gpu_pod], node):
            return "tainted as the GPU nodes are"
        if pool := next((pool for pool in named_pools if pool.among([node])), None):
            return f"in pool {pool.name}"
        return f"the same size as {sizes[_size(node)]}" if _size(node) in sizes else ""

    return sign


def _first(pattern: re.Pattern[str], marks: Iterable[str]) -> str:
    matching = filter(_searcher(pattern), marks)
    return next((mark.rstrip("=") for mark in matching if not mark.endswith(("=false", "=none"))), "")


@cache
def _searcher(pattern: re.Pattern[str]) -> Callable[[str], object]:
    """Remember the answer for each text, since thousands of nodes have the same hundred labels."""
    return cache(pattern.search)


def _size(node: Json) -> tuple[object, ...]:
    instance_type = dig(node, "metadata", "labels", "node.kubernetes.io/instance-type")
    capacity = dig(node, "status", "capacity") or {}
    # Two servers of one model differ by a few MiB, so only the leading digits count.
    memory = re.sub(r"(?<=\d\d)\d", "0", capacity.get("memory", ""))
    return instance_type, capacity.get("cpu"), memory


def switches(view: View) -> Iterator[Finding]:
    """Find the setting that keeps every NFD of the cluster from turning AMD's NodeFeatureRule into labels."""
    for programs, hindrances in ((view.reconcilers(NFD), _of_master), (_workers(view), _of_worker)):
        causes = {name_of(program): next(hindrances(view.arguments(NFD, program)), "") for program in programs}
        if causes and all(causes.values()):
            name, cause = next(iter(causes.items()))
            yield fault("switched-off", f"NFD labels no GPU node, since {name} has {cause}")


def _of_master(arguments: Arguments) -> Iterator[str]:
    namespace, _, label = airm.GPU_NODE_LABEL.partition("/")
    for flag in ("crd-controller", "featurerules-controller"):
        if (switch := arguments.get(flag)).is_off:
            yield switch.source
    for switch in (arguments.get("no-publish", "noPublish"), arguments.get("", "restrictions.disableLabels")):
        if switch.is_on:
            yield switch.source
    denied = arguments.get("deny-label-ns", "denyLabelNs")
    is_denied = any(fnmatchcase(namespace, pattern) for pattern in denied.values)
    if is_denied and namespace not in arguments.get("extra-label-ns", "extraLabelNs").values:
        yield denied.source
    allowed = arguments.get("label-whitelist", "labelWhiteList")
    with suppress(re.error):  # Go's patterns are not quite Python's.
        if not re.search(",".join(allowed.values), label):
            yield allowed.source


def _of_worker(arguments: Arguments) -> Iterator[str]:
    if (silent := arguments.get("no-publish", "core.noPublish")).is_on:
        yield silent.source
    sources = arguments.get("feature-sources", "core.featureSources")
    if sources.values and ("-pci" in sources.values or not {"all", "pci"} & set(sources.values)):
        yield sources.source
