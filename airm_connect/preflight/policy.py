"""What the stack's `policy` cannot reach, and the default-deny that would cut our pods off."""

from collections.abc import Iterable, Iterator

from airm_connect.changes.step_change import StepChange
from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding, few
from airm_connect.kube.manifests import dig, label_of
from airm_connect.kube.namespaces import has_our_label
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.install import Install
from airm_connect.parts.registry import PARTS

_SUBJECT = "Policy"


def gaps(context: PreflightContext) -> Iterator[Finding]:
    policy, view = context.config.policy, context.view
    if policy.is_set:
        yield from _out_of_reach(context)
    if not policy.network_policies and (closed := _closed_namespaces(view, context.installs)):
        message = f"NetworkPolicies deny traffic by default in {few(closed, 10)}."
        fix = "Set policy.networkPolicies to true, unless your own allow the flows in `airm-connect docs firewall`."
        yield Finding("warn", "Network", message, fix, code="default-deny")


def _out_of_reach(context: PreflightContext) -> Iterator[Finding]:
    if theirs := [PARTS[key].title for key, decision in context.decisions.items() if not decision.ours]:
        message = f"It does not reach the parts that this stack does not install: {', '.join(theirs)}."
        yield Finding("skip", _SUBJECT, message, "Their owners have to apply it.", code="policy-reused")
    foreign = {namespace["metadata"]["name"] for namespace in context.view.namespaces if not has_our_label(namespace)}
    homes = [home for install in context.installs for home in install.homes]
    objects = [obj for install in context.installs for obj in install.objects]
    unreached = [install.part.pods.out_of_reach for install in context.installs if install.part.pods.out_of_reach]
    for name in sorted(foreign.intersection(home.namespace for home in homes)):
        unreached.append(f"the namespace {name}, which someone else made")
    unreached += [
        f"the volume claims of {label_of(obj)}" for obj in objects if dig(obj, "spec", "volumeClaimTemplates")
    ]
    unreached.append("Helm's records of its releases")
    fix = "Exempt those from an admission policy that demands labels or requests."
    yield Finding("skip", _SUBJECT, f"It does not reach {'; '.join(unreached)}.", fix, code="policy-unreached")


def _closed_namespaces(view: View, installs: Iterable[Install]) -> set[str]:
    """List our namespaces in which a policy isolates every pod in one direction, and none lets everything through."""
    homes = set()
    for install in installs:
        if install.controller or install.flows:
            homes |= {install.namespace, *install.part.pods.also_run_in}
    isolated, opened = set(), set()
    for policy in view.network_policies:
        spec, namespace = policy["spec"], policy["metadata"]["namespace"]
        if namespace in homes and not any((spec.get("podSelector") or {}).values()):
            for direction in spec["policyTypes"]:
                isolated.add((namespace, direction))
                if {} in (spec.get(direction.lower()) or ()):
                    opened.add((namespace, direction))
    return {namespace for namespace, _ in isolated - opened}


def hooks(change: StepChange) -> Iterator[Finding]:
    """Warn of a chart version that has other hooks than we know, or whose values the stack overrides."""
    rules, part = change.install.rules, change.install.part
    if not rules:
        return
    if missed := [label_of(hook) for hook in change.hooks if rules.to_object(hook) != hook]:
        message = f"It does not reach these hooks of {part.title}: {few(missed)}."
        fix = f"Give them what they need in components.{part.key}.values."
        yield Finding("warn", _SUBJECT, message, fix, code="policy-hooks")
