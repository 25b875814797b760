"""The system and the architectures that each image is built for, and the placing of pods on those alone."""

import re
from collections.abc import Collection, Iterator, Mapping, Set
from fnmatch import fnmatchcase

from airm_connect import airm
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, dig, merge

OS, ARCH = "kubernetes.io/os", "kubernetes.io/arch"
LINUX, AMD64 = frozenset({"linux"}), frozenset({"amd64"})
EVERY_ARCHITECTURE = frozenset({"amd64", "arm64", "ppc64le", "s390x"})
"""The architectures that Kubernetes is released for. An image that has them all needs no rule for the architecture."""
EVERY_WORKLOAD = ("*",)
PLACED = "airm-connect/placed"
"""The annotation that tells a run without a record that a part is placed already."""

# By the end of the repository's name, so that a copy in another registry counts. From the publishers' release builds.
_MULTI_ARCH = {
    r"cert-manager-\w+|kueue|appwrapper|kserve-controller|kube-rbac-proxy|kube-scheduler": EVERY_ARCHITECTURE,
    "prometheus|alloy|opentelemetry-collector-contrib|busybox": EVERY_ARCHITECTURE,
    "external-secrets": frozenset({"amd64", "arm64", "s390x"}),
    "kuberay[/-]operator|node-feature-discovery|vector": frozenset({"amd64", "arm64"}),
}
# By the start of the name, so that a site's own build for another architecture does not count.
_FROM_AMD = re.compile(r"((docker|ghcr)\.io/)?(rocm|amdenterpriseai|silogen)/")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_FOR_OPERANDS = {OS: "linux", ARCH: "amd64"}
_OPERANDS_WITH_SELECTORS = ("metricsExporter", "testRunner", "configManager")


def placed(obj: Json, unplaced: Collection[str] = (), mirror: str = "") -> Json:
    """Keep an object's pods on the nodes that can run their images, unless its name matches a pattern in `unplaced`."""
    pod = dig(workloads.template(obj), "spec")
    if obj["kind"] == "DeviceConfig" and not unplaced:
        return marked(_device_config(obj))
    if not pod or any(fnmatchcase(obj["metadata"]["name"], pattern) for pattern in unplaced):
        return obj
    spec: Json = {"template": {"spec": placed_pod(pod, mirror)}}
    return merge(obj, {"spec": {"jobTemplate": {"spec": spec}} if obj["kind"] == "CronJob" else spec})


def marked(obj: Json) -> Json:
    return merge(obj, {"metadata": {"annotations": {PLACED: "true"}}})


def placed_pod(pod: Json, mirror: str = "") -> Json:
    """Narrow a pod's spec, and never widen it. `mirror` is the prefix of the stack's image mirror."""
    for label, allowed in _needs(pod, mirror):
        chosen = selected(pod, label)
        if allowed == EVERY_ARCHITECTURE or (chosen is not None and chosen <= allowed):
            continue
        if chosen is None and len(allowed) == 1:
            pod = merge(pod, {"nodeSelector": {label: min(allowed)}})
        else:
            pod = requiring(pod, label, allowed)
    return pod


def fields_for(image: str) -> Json:
    """Return the `nodeSelector` and the `affinity` of a pod that has one image, as a chart's values take them."""
    pod = placed_pod({"containers": [{"image": image}]})
    return {key: value for key, value in pod.items() if key != "containers"}


def requiring(pod: Json, label: str, values: Set[str]) -> Json:
    """Add a requirement to each term of the pod's node affinity, since a node has to meet only one term."""
    expression = {"key": label, "operator": "In", "values": sorted(values)}
    terms = [term | {"matchExpressions": [*_expressions(term), expression]} for term in _terms(pod)]
    return merge(pod, {"affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}}}})


def selected(pod: Json, label: str) -> set[str] | None:
    """Return the values of a node label that a pod asks for, or None if it names none. An empty set fits no node."""
    own = dig(pod, "nodeSelector", label)
    found: set[str] = set()
    for term in _terms(pod):
        listed = [
            set(rule.get("values") or ())
            for rule in _expressions(term)
            if (rule.get("key"), rule.get("operator")) == (label, "In")
        ]
        listed += [{own}] if own else []
        if not listed:
            return None
        found |= set.intersection(*listed)
    return found


def is_named_in(setting: object) -> bool:
    """Tell whether some of a stack's config mentions the label of a node's system or architecture."""
    text = str(setting).replace("~1", "/")  # A JSON Patch's path escapes the slash.
    return OS in text or ARCH in text


def runs_on(pod: Json, node: Json, mirror: str = "") -> bool:
    labels = node["metadata"].get("labels") or {}
    return all(labels[label] in allowed for label, allowed in _needs(pod, mirror) if label in labels)


def of_node(node: Json) -> str:
    labels = node["metadata"].get("labels") or {}
    return f"{labels.get(OS, 'linux')}/{labels.get(ARCH, 'amd64')}"


def _needs(pod: Json, mirror: str) -> Iterator[tuple[str, frozenset[str]]]:
    """Yield what all of a pod's images run on. An unknown one runs where its pod asks to, or else on linux/amd64."""
    containers = (*(pod.get("initContainers") or ()), *(pod.get("containers") or ()))
    built_for = [_architectures(str(container.get("image")), mirror) for container in containers]
    known = [architectures for architectures in built_for if architectures]
    if known or selected(pod, OS) is None:
        yield OS, LINUX
    if None in built_for and selected(pod, ARCH) is None:
        yield ARCH, AMD64
    elif known:
        yield ARCH, frozenset.intersection(*known)


def _architectures(image: str, mirror: str) -> frozenset[str] | None:
    repository = re.sub(r"[:@][^/]*$", "", image).removeprefix(f"{mirror}/")
    if _FROM_AMD.match(repository):
        return AMD64
    return next((found for names, found in _MULTI_ARCH.items() if re.fullmatch(f"(.*/)?({names})", repository)), None)


def without_platform(selector: Mapping[str, str]) -> dict[str, str]:
    """Return a DeviceConfig's selector without the labels that placing it adds."""
    return {label: value for label, value in selector.items() if _FOR_OPERANDS.get(label) != value}


def _device_config(obj: Json) -> Json:
    """Narrow the selectors, which are all that the operator takes. An operand's own replaces the common one."""
    narrowed: Json = {"selector": _FOR_OPERANDS | (dig(obj, "spec", "selector") or {airm.GPU_NODE_LABEL: "true"})}
    for operand in _OPERANDS_WITH_SELECTORS:
        if own := dig(obj, "spec", operand, "selector"):
            narrowed[operand] = {"selector": _FOR_OPERANDS | own}
    return merge(obj, {"spec": narrowed})


def _terms(pod: Json) -> list[Json]:
    return dig(pod, "affinity", "nodeAffinity", _REQUIRED, "nodeSelectorTerms") or [{}]


def _expressions(term: Json) -> list[Json]:
    return term.get("matchExpressions") or []
