"""Asks the API server whether it would admit a step's objects, and a pod from each template. Nothing is created."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from airm_connect.changes.forecast import Forecast
from airm_connect.cluster import marks, webhooks
from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding, few, obstacle
from airm_connect.kube import waiting, workloads
from airm_connect.kube.comparison import Answer, Outcome, Server
from airm_connect.kube.manifests import Json, dig, label_of, manifest, merge
from airm_connect.kube.namespaces import POD_SECURITY_LABEL
from airm_connect.kube.redaction import Redactor
from airm_connect.parallel import parallel_map
from airm_connect.parts.kit.part import Part
from airm_connect.plan import steps
from airm_connect.preflight import health

_QUOTA = re.compile("(exceeded|failed) quota")
Deferred = Mapping[str, Callable[[], list[Finding]]]


@dataclass(frozen=True)
class Trial:
    """One object, and its pod if it has a template."""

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


def trials(forecast: Forecast) -> list[Trial]:
    server = forecast.server
    homes = (step for step in forecast.due_steps if isinstance(step, steps.NamespaceStep))
    relabelled = {
        step.namespace
        for step in homes
        for outcome in forecast.outcomes(step)
        if any(POD_SECURITY_LABEL in each.path for each in outcome.differences)
    }

    def tried(step: steps.Step, outcome: Outcome) -> Trial:
        trial, namespace = _tried(server, step, outcome), outcome.wanted["metadata"].get("namespace")
        if trial.pod and namespace in relabelled:
            return replace(trial, pod=Answer(unchecked=f"the Pod Security level of {namespace} is about to change"))
        return trial

    def of_step(step: steps.Step) -> list[Trial]:
        # A CRD that exists is tried as a new one: admission answers first, and its schema is not sent.
        created = (*forecast.hooks(step), *forecast.wanted[step].crds) if forecast.due.runs(step) else ()
        outcomes = [*forecast.outcomes(step), *parallel_map(lambda obj: server.compare(obj, None), created)]
        return parallel_map(partial(tried, step), outcomes)

    return [trial for found in parallel_map(of_step, forecast.due_steps) for trial in found]


def _tried(server: Server, step: steps.Step, outcome: Outcome) -> Trial:
    if isinstance(step, steps.RestartStep) or not workloads.template(outcome.wanted):
        return Trial(step, outcome)
    # A merge of our own may be no valid pod.
    pod = _pod(outcome.after if outcome.answer.stored else outcome.wanted, outcome.wanted["metadata"]["namespace"])
    answer = server.create(pod)
    if "serviceaccount" in answer.unchecked:  # It comes with the workload, and the namespace's own will do.
        answer = server.create(pod | {"spec": pod["spec"] | {"serviceAccountName": "default", "serviceAccount": ""}})
    return Trial(step, outcome, answer)


def _pod(workload: Json, namespace: str) -> Json:
    template = workloads.template(workload) or {}
    claims = [each["metadata"]["name"] for each in workload["spec"].get("volumeClaimTemplates") or ()]
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
    pod = manifest("v1", "Pod", f"{workload['metadata']['name']}-dry-run", namespace)
    return merge(merge(template, pod), {"spec": {"volumes": template["spec"].get("volumes", []) + volumes}})


def findings(tried: Iterable[Trial], redactor: Redactor) -> Iterator[Finding]:
    refusals: dict[tuple[Part, bool], list[str]] = defaultdict(list)
    for trial in tried:
        outcome, part, label = trial.outcome, trial.step.install.part, label_of(trial.outcome.wanted)
        if outcome.answer.refusal and outcome.writes:
            refusals[part, False].append(f"{label}: {outcome.answer.refusal}")
        elif trial.pod and trial.pod.refusal:
            # A quota counts the running pods too, whose place the new ones will take.
            runs = dig(outcome.live, "status", "availableReplicas") or dig(outcome.live, "status", "numberAvailable")
            stands = not trial.starts_pods or bool(runs and _QUOTA.search(trial.pod.refusal))
            refusals[part, stands].append(f"the pods of {label}: {trial.pod.refusal}")
    for (part, stands), refused in refusals.items():
        more = f" It refuses {len(refused) - 3} more." if len(refused) > 3 else ""
        message = "The API server refuses " + "; and ".join(each.rstrip(".") for each in refused[:3]) + f".{more}"
        keys = f"`policy`, components.{part.key}.values or .patches" if part.from_upstream else "`policy`"
        fix = f"Have the cluster's policy allow it, or meet it with the key {keys}."
        yield obstacle(part.title, redactor.text(message), fix, stands=stands, code="admission")


def of_marks(forecast: Forecast, metadata: Json) -> Iterator[Finding]:
    """The first thing that a run writes."""
    installs = (step.install for step in forecast.due_steps)
    if forecast.view.marked and all(each.mark in ("", *forecast.view.marked) for each in installs):
        return
    obj = manifest("v1", "ConfigMap", marks.NAME, marks.NAMESPACE, data={"dry-run": "{}"})
    obj = merge(obj, {"metadata": metadata})
    if refusal := forecast.server.compare(obj, forecast.server.find(obj)).answer.refusal:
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
            "`pulumi up` tries each part's before it installs that part.",
            code="admission-deferred",
        )


def deferred(tried: Iterable[Trial], server: Server, redactor: Redactor) -> Deferred:
    """By step, the check to make once all that it waits for is there. Without one, Pulumi fails at once too."""
    by_step: dict[str, list[Trial]] = defaultdict(list)
    for trial in tried:
        if trial.unchecked and (trial.pod or isinstance(trial.step, steps.ReleaseStep | steps.ObjectGroupStep)):
            by_step[trial.step.key].append(trial)
    return {key: partial(_again, each, server, redactor) for key, each in by_step.items()}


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
    unchecked = (
        Finding(
            "skip",
            each.step.install.part.title,
            f"Not checked: {label_of(each.outcome.wanted)}, since {reason}.",
            code="admission-unchecked",
        )
        for each in tried
        if (reason := redactor.text(each.unchecked))
    )
    return [*findings(tried, redactor), *unchecked]
