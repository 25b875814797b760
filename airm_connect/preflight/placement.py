"""Controllers that no node could run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding, few, obstacle
from airm_connect.kube import scheduling, workloads
from airm_connect.kube.manifests import label_of
from airm_connect.parts.kit.spec import PartSpec
from airm_connect.preflight.admission import Trial


def unschedulable(tried: Iterable[Trial], view: View) -> Iterator[Finding]:
    homeless: dict[tuple[PartSpec, str, bool], list[str]] = defaultdict(list)
    for trial in tried:
        if not trial.pod or trial.outcome.wanted["kind"] == "DaemonSet":
            continue
        # Admission may add tolerations.
        pod = trial.pod.stored or workloads.template(trial.outcome.after) or {}
        obstacles = [scheduling.obstacle(pod["spec"], node) for node in view.nodes]
        if all(obstacles):
            cause = f"each has {' or '.join(sorted(set(obstacles))[:3])}" if obstacles else "there is none"
            homeless[trial.step.install.part, cause, trial.starts_pods].append(label_of(trial.outcome.wanted))
    scales = bool(homeless) and _has_autoscaler(view)
    for (part, cause, starts), labels in homeless.items():
        message = f"No node could run {few(labels)}: {cause}." + (" An autoscaler may add one." if scales else "")
        fix = "Add a node without that, or say where controllers run in policy.nodeSelector and policy.tolerations."
        yield obstacle(part.title, message, fix, stands=scales or not starts, code="no-node")


def _has_autoscaler(view: View) -> bool:
    status = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status"
    return view.serves("karpenter.sh/*/nodepools") or bool(view.may_find(status))
