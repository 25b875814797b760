"""The test runner's recipe: the test that it runs on a GPU that has turned unhealthy."""

import json
from collections.abc import Iterator

from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json, dig, manifest, nested
from airm_connect.parts.gpu_operator.pools import NodePool
from airm_connect.parts.kit.nodes import gpu_nodes, product_words

CONFIG_MAP = "test-recipe"
_DEFAULT = "gst_single"
_FOR_MI300A = ("iet_stress", "pebb_single")
# The partition styles for which AMD has a recipe, such as NPS4/CPX/gst_single.
_PARTITIONED = {
    "mi300x": ("cpx_nps4", "dpx_nps2"),
    "mi325x": ("dpx_nps2",),
    "mi350x": ("cpx_nps2", "dpx_nps2"),
    "mi355x": ("cpx_nps2", "dpx_nps2"),
}


def config_map(name: str, recipe: str, namespace: str) -> Json:
    path = "TestConfig.GPU_HEALTH_CHECK.TestLocationTrigger.global.TestParameters.AUTO_UNHEALTHY_GPU_WATCH.TestCases"
    case = {"Recipe": recipe, "Iterations": 1, "StopOnFailure": True, "TimeoutSeconds": 3600}
    return manifest("v1", "ConfigMap", name, namespace, data={"config.json": json.dumps(nested(path, [case]))})


def findings(view: View, pool: NodePool) -> Iterator[Finding]:
    """Warn of a recipe that does not suit the pool's GPUs, as its nodes' labels and its profiles describe them."""
    gpu = pool.gpu
    if not gpu.test_runner:
        return
    key, recipe = pool.key("testRecipe"), gpu.test_recipe or _DEFAULT
    kinds = {kind for node in pool.among(gpu_nodes(view)) if (kind := _kind_of(node))}
    for profile in gpu.partitions.values():
        kinds.update((profile.model, group.style) for group in profile.groups)
    for model, style in sorted(kinds):
        if model == "mi300a" and recipe not in _FOR_MI300A:
            message = f"MI300A has no recipe {recipe}, so the test runner exits there."
            fix = f"Set {key} to {' or '.join(_FOR_MI300A)}."
        elif style != "spx_nps1" and recipe == _DEFAULT:
            message = f"AMD's recipe {recipe} is for whole GPUs, and may fail a sound {model.upper()} in {style}."
            compute, _, memory = style.upper().partition("_")
            fix = f"AMD has none for that style, so set {pool.key('testRunner')} to false."
            if style in _PARTITIONED.get(model, ()):
                fix = f"Set {key} to {memory}/{compute}/{_DEFAULT}."
        else:
            continue
        yield Finding("warn", "Test runner", message, f"{fix} Other GPUs need a pool of their own.", code="test-recipe")


def _kind_of(node: Json) -> tuple[str, str] | None:
    """Return the model and the partition style of a node's GPUs, once the labeller has named them."""
    labels = dig(node, "metadata", "labels") or {}
    words = product_words(labels)
    model = next((word for word in words if word.startswith("mi")), None)
    return (model, labels.get("amd.com/gpu.compute-memory-partition") or "spx_nps1") if model else None
