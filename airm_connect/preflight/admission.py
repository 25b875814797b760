"""Asks the API server whether it would admit a step's objects, and a pod from each template. Nothing is created."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from airm_connect.changes.change_set import ChangeSet
from airm_connect.changes.step_change import StepChange
from airm_connect.cluster import marks, webhooks
from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding, few, obstacle
from airm_connect.kube import waiting, workloads
from airm_connect.kube.comparison import Answer, Outcome, Server
from airm_connect.kube.manifests import Json, dig, label_of, manifest, merge
from airm_connect.kube.namespaces import POD_SECURITY_LABEL
from airm_connect.kube.redaction import Redactor
from airm_connect.parallel import parallel_map
from airm_connect.parts.kit.spec import PartSpec
from airm_connect.plan import steps
from airm_connect.preflight import health

_QUOTA = re.compile("(exceeded|failed) quota")
Deferred = Mapping[str, Callable[[], list[Finding]]]


@dataclass(frozen=True)
class Trial:
    """The dry run of one object, and of its pod if it has a template."""

    step: steps.Step
    outcome: Outcome
    pod: Answer | None = None

    @property
    def unchecked(self) -> str:
        of_object = self.outcome.answer.unchecked if self.outcome.writes else ""
        return of_object or (self.pod.unchecked if self.pod else "")

    @property
    def starts_pods(self) -> bool:
        live = self.outcome.live
        return not live or workloads.template(live) != workloads.template(self.outcome.after)


def trials(changes: ChangeSet) -> list[Trial]:
    server = changes.view.server
    relabelled = _relabelled_namespaces(changes.due_steps)

    def tried(step: steps.Step, outcome: Outcome) -> Trial:
        trial = _tried(server, step, outcome)
        namespace = outcome.wanted["metadata"].get("namespace")
        if trial.pod and namespace in relabelled:
            return replace(trial, pod=Answer(unchecked=f"the Pod Security level of {namespace} is about to change"))
        return trial

    def of_step(change: StepChange) -> list[Trial]:
        # A CRD that exists is tried as a new one: admission answers first, and its schema is not sent.
        created = (*change.hooks, *change.rendering.crd_outlines) if change.due.runs else ()
        outcomes = [*change.outcomes, *parallel_map(lambda obj: server.compare(obj, None), created)]
        return parallel_map(partial(tried, change.step), outcomes)

    return [trial for found in parallel_map(of_step, changes.due_steps) for trial in found]


def _relabelled_namespaces(due: Iterable[StepChange]) -> set[str]:
    found = set()
    for change in due:
        if isinstance(change.step, steps.NamespaceStep):
            for outcome in change.outcomes:
                if any(POD_SECURITY_LABEL in difference.path for difference in outcome.differences):
                    found.add(change.step.namespace)
    return found


def _tried(server: Server, step: steps.Step, outcome: Outcome) -> Trial:
    if isinstance(step, steps.RestartStep) or not workloads.template(outcome.wanted):
        return Trial(step, outcome)
    # A merge of our own may be no valid pod.
    workload = outcome.after if outcome.answer.stored else outcome.wanted
    pod = workloads.pod_from(workload, outcome.wanted["metadata"]["namespace"])
    answer = server.create(pod)
    if "serviceaccount" in answer.unchecked:  # The account comes with the workload, so use the default one.
        answer = server.create(pod | {"spec": pod["spec"] | {"serviceAccountName": "default", "serviceAccount": ""}})
    return Trial(step, outcome, answer)


def refusals(tried: Iterable[Trial], redactor: Redactor) -> Iterator[Finding]:
    by_part: dict[tuple[PartSpec, bool], list[str]] = defaultdict(list)
    for trial in tried:
        outcome, part = trial.outcome, trial.step.install.part
        label = label_of(outcome.wanted)
        if outcome.answer.refusal and outcome.writes:
            by_part[part, False].append(f"{label}: {outcome.answer.refusal}")
        elif trial.pod and trial.pod.refusal:
            # A quota counts the running pods too, whose place the new ones will take.
            runs = dig(outcome.live, "status", "availableReplicas") or dig(outcome.live, "status", "numberAvailable")
            stands = not trial.starts_pods or bool(runs and _QUOTA.search(trial.pod.refusal))
            by_part[part, stands].append(f"the pods of {label}: {trial.pod.refusal}")
    for (part, stands), refused in by_part.items():
        more = f" It refuses {len(refused) - 3} more." if len(refused) > 3 else ""
        message = "The API server refuses " + "; and ".join(entry.rstrip(".") for entry in refused[:3]) + f".{more}"
        keys = f"`policy`, components.{part.key}.values or .patches" if part.from_upstream else "`policy`"
        fix = f"Have the cluster's policy allow it, or meet it with the key {keys}."
        if "violates PodSecurity" in message:
            fix += f" To allow it: `kubectl label --overwrite namespace NAME {POD_SECURITY_LABEL}=privileged`."
        yield obstacle(part.title, redactor.text(message), fix, stands=stands, code="admission")


def of_marks(changes: ChangeSet, metadata: Json) -> Iterator[Finding]:
    """Dry-run the ConfigMap of ownership marks, which is the first thing that a run writes."""
    marked = changes.view.marked
    if marked and all(change.install.mark in ("", *marked) for change in changes.due_steps):
        return
    obj = manifest("v1", "ConfigMap", marks.NAME, marks.NAMESPACE, data={"dry-run": "{}"})
    obj = merge(obj, {"metadata": metadata})
    if refusal := changes.view.server.compare(obj, changes.view.server.find(obj)).answer.refusal:
        message = f"The API server refuses {label_of(obj)}, which records what this stack owns: {refusal.rstrip('.')}."
        yield Finding(
            "stop", "Cluster", message, "Have the cluster's policy allow that one object.", code="marks-refused"
        )


def behind_dead_webhooks(tried: Sequence[Trial], view: View) -> Iterator[Finding]:
    for hook in webhooks.of(view):
        if not (hook.dead and hook.service) or health.is_repairable(view, hook.service[0]):
            continue
        failure = f'failed calling webhook "{hook.spec.get("name")}"'
        writing = (trial for trial in tried if failure in trial.unchecked and (trial.starts_pods or not trial.pod))
        if labels := [label_of(trial.outcome.wanted) for trial in writing]:
            message = f"Service {'/'.join(hook.service)} has no ready pod, and its webhook must admit {few(labels)}."
            yield Finding("stop", "Webhooks", message, "Have its owner repair that pod.", code="webhook-down")


def not_yet(tried: Sequence[Trial], redactor: Redactor) -> Iterator[Finding]:
    if waiting_trials := [trial for trial in tried if trial.unchecked]:
        reasons = redactor.text(few({trial.unchecked for trial in waiting_trials}))
        parts = ", ".join(dict.fromkeys(trial.step.install.part.title for trial in waiting_trials))
        message = f"Not checked yet: {len(waiting_trials)} of {len(tried)} objects, of {parts}. Causes: {reasons}."
        yield Finding(
            "skip",
            "Admission",
            message,
            "`pulumi up` dry-runs these objects once their namespace and CRDs exist, and stops if one is refused.",
            code="admission-deferred",
            fix_for_export="A refusal will show in Flux or Argo CD.",
        )


def deferred(tried: Iterable[Trial], changes: ChangeSet) -> Deferred:
    """Return the checks to make once a step's namespace and CRDs exist, by the step's key."""
    by_step: dict[str, list[Trial]] = defaultdict(list)
    for trial in tried:
        # Any other object needs no check, as Pulumi fails at once if it is refused.
        if trial.unchecked and (trial.pod or isinstance(trial.step, steps.ReleaseStep | steps.ObjectGroupStep)):
            by_step[trial.step.key].append(trial)
    return {key: partial(_again, own, changes.view.server, changes.redactor) for key, own in by_step.items()}


def _again(tried: list[Trial], stale: Server, redactor: Redactor) -> list[Finding]:
    server = stale.afresh()

    def retried(trial: Trial) -> Trial:
        outcome = trial.outcome
        if outcome.answer.unchecked:
            wanted = outcome.wanted
            outcome = replace(outcome, answer=server.compare(wanted, outcome.live and server.find(wanted)).answer)
        for _ in waiting.polls(10, pause=0.2):  # A new namespace gets its service account a moment later.
            trial = _tried(server, trial.step, outcome)
            if "serviceaccount" not in trial.unchecked:
                break
        return trial

    tried = parallel_map(retried, tried)
    findings = list(refusals(tried, redactor))
    for trial in tried:
        if reason := redactor.text(trial.unchecked):
            message = f"Not checked: {label_of(trial.outcome.wanted)}, since {reason}."
            findings.append(Finding("skip", trial.step.install.part.title, message, code="admission-unchecked"))
    return findings
