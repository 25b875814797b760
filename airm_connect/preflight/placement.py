"""Pods that no node could run, and pods that could land on a node that cannot run their images."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from airm_connect.charts import platforms
from airm_connect.cluster import owners
from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding, few, obstacle
from airm_connect.kube import scheduling, workloads
from airm_connect.kube.manifests import Json, dig, label_of
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.part import deployments_of
from airm_connect.parts.kit.spec import PartSpec
from airm_connect.parts.registry import part_of
from airm_connect.plan.graph import Plan
from airm_connect.plan.render import render
from airm_connect.preflight.admission import Trial

_LABELS = (platforms.OS, platforms.ARCH)


def unschedulable(tried: Iterable[Trial], view: View) -> Iterator[Finding]:
    homeless: dict[tuple[PartSpec, str, bool], list[str]] = defaultdict(list)
    for trial in tried:
        if not trial.pod or trial.outcome.wanted["kind"] == "DaemonSet":
            continue
        pod = _as_scheduled(trial)
        if all(scheduling.obstacle(pod, node) for node in view.nodes):
            obstacles = {_other_platform(pod, node) or scheduling.obstacle(pod, node) for node in view.nodes}
            cause = f"each has {' or '.join(sorted(obstacles)[:4])}" if obstacles else "there is none"
            homeless[trial.step.install.part, cause, trial.starts_pods].append(label_of(trial.outcome.wanted))
    scales = bool(homeless) and _has_autoscaler(view)
    for (part, cause, starts), labels in homeless.items():
        message = f"No node could run {few(labels)}: {cause}." + (" An autoscaler may add one." if scales else "")
        fix = "Add a node without that, or say where controllers run in policy.nodeSelector and policy.tolerations."
        yield obstacle(part.title, message, fix, stands=scales or not starts, code="no-node")


def _as_scheduled(trial: Trial) -> Json:
    """Return the pod's spec with the tolerations that admission adds, and placed even if its placement still waits."""
    written = (workloads.template(trial.outcome.after) or {})["spec"]
    admitted = trial.pod.stored["spec"] if trial.pod and trial.pod.stored else written
    # The image of a sidecar that admission adds is not ours to judge.
    containers = {key: written.get(key) for key in ("containers", "initContainers")}
    return platforms.placed_pod(admitted | containers, trial.step.install.mirror_prefix)


def _other_platform(pod: Json, node: Json) -> str:
    for label in _LABELS:
        wanted, actual = platforms.selected(pod, label), dig(node, "metadata", "labels", label)
        if wanted and actual and actual not in wanted:
            return f"{label}={actual} (the pod needs {', '.join(sorted(wanted))})"
    return ""


def _has_autoscaler(view: View) -> bool:
    status = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status"
    return view.serves("karpenter.sh/*/nodepools") or bool(view.may_find(status))


def contradictions(plan: Plan) -> Iterator[Finding]:
    """Find the pods that the stack sends to a system or an architecture that their images lack. No new node helps."""
    for install in plan.installs:
        if not (keys := " and ".join(_keys_naming_platform(install))):
            continue
        objects = [obj for step in plan.steps_of(install.part) for obj in render(step, plan.project).objects]
        if labels := [label_of(obj) for obj in objects if _fits_no_platform(obj, install.mirror_prefix)]:
            message = f"No node could run {few(labels)}: their images are not built for the nodes that {keys} selects."
            fix = "Select linux and amd64 there, or give those pods images of your own."
            yield Finding("stop", install.part.title, message, fix, code="no-node")


def _keys_naming_platform(install: Install) -> list[str]:
    """List the config keys that name a system or an architecture. Without one, nothing has to be rendered."""
    settings = {
        "policy.nodeSelector": install.rules and install.rules.placement.get("nodeSelector"),
        f"components.{install.part.key}.values": install.settings.values,
        f"components.{install.part.key}.patches": install.settings.patches,
    }
    return [key for key, setting in settings.items() if platforms.is_named_in(setting)]


def _fits_no_platform(obj: Json, mirror: str) -> bool:
    pod = dig(workloads.template(platforms.placed(obj, mirror=mirror)), "spec") or {}
    return any(platforms.selected(pod, label) == set() for label in _LABELS)


def strays(context: PreflightContext) -> Iterator[Finding]:
    """Warn of the running pods that this run leaves free to land where their images do not run."""
    view = context.view
    unusual = [node for node in view.nodes if platforms.of_node(node) != "linux/amd64"]
    for install in context.installs if unusual else ():
        if not install.controller:
            continue
        mirror = install.mirror_prefix
        labels, names = set(), set()
        for workload in _running(install, view):
            pod = platforms.placed(workload, context.unplaced(install.part), mirror)["spec"]["template"]["spec"]
            for node in unusual:
                if not (scheduling.obstacle(pod, node) or platforms.runs_on(pod, node, mirror)):
                    labels.add(label_of(workload))
                    names.add(f"{node['metadata']['name']} ({platforms.of_node(node)})")
        if labels:
            message = f"The pods of {few(labels)} can land on {few(names)}, where their images do not run."
            if context.unplaced(install.part):
                message += " Placing them restarts them, so that waits for the part's next change of version."
            fix = f"Taint those nodes, or give the pods a nodeSelector in components.{install.part.key}.patches."
            yield Finding("warn", install.part.title, message, fix, code="wrong-platform")


def _running(install: Install, view: View) -> list[Json]:
    found = [obj | {"kind": "Deployment"} for obj in deployments_of(part_of(install), view)]
    for daemon_set in view.daemon_sets:
        if owners.owner_of(daemon_set).is_release(install.release):
            found.append(daemon_set | {"kind": "DaemonSet"})
    return found
