"""Runs every check, and decides on every part, before anything changes."""

from collections.abc import Iterator
from dataclasses import replace

from airm_connect.catalog.parts import AIM_ENGINE, GPU_OPERATOR, PARTS
from airm_connect.catalog.signatures import SIGNATURES
from airm_connect.charts.staging import Staging
from airm_connect.checks import (
    agent,
    charts,
    consent,
    crds,
    decisions,
    driver,
    gpus,
    health,
    inference,
    queues,
    remote_secret,
    removal,
    repair,
    reused,
    scrapers,
    surroundings,
    takeover,
    terminating,
)
from airm_connect.checks.consent import Harm
from airm_connect.checks.finding import Finding
from airm_connect.checks.plan import EXTERNAL, Facts, Plan
from airm_connect.cluster import identity, marks, workloads
from airm_connect.cluster import view as cluster_view
from airm_connect.cluster.api import Api, ApiError
from airm_connect.cluster.owners import Owner
from airm_connect.cluster.view import View
from airm_connect.config import gpu_rules, rules
from airm_connect.config.models import StackConfig
from airm_connect.desired import device_config, stack
from airm_connect.desired.install import DEVICE_CONFIG_MARK, Install, namespace_of
from airm_connect.desired.metrics.pipeline import ExporterSet
from airm_connect.errors import Unreachable
from airm_connect.manifests import Json, dig, name_of


def run(config: StackConfig, previous: Json, staging: Staging, *, previewing: bool) -> Plan:
    """`previous` holds the last run's outputs. Only a preview may go on without the cluster."""
    advice = [Finding("warn", key, f"It {message}.") for key, message in rules.warnings(config)]
    try:
        view = cluster_view.read(Api.of(config))
        plan = decide(config, previous, view, staging.stack, previewing=previewing)
    except (Unreachable, ApiError) as error:
        view, plan = View(), _from_memory(config, previous, f"{error}.", previewing=previewing)
    if not plan.stops:
        resolved = plan.resolve(config)
        installs = stack.installs(resolved)
        staging.stage_all(installs)
        advice += charts.findings(list(map(staging.fitted, installs)), staging, view.version)
        if view.api and not any(finding.level == "stop" for finding in advice):
            installs = stack.installs(resolved, device_config_only=plan.facts.device_config_only)
            changing = charts.changing(installs, plan.decisions, Facts.recalled(previous).digests, view)
            advice += charts.against_cluster(changing, plan.decisions, staging, view)
            plan = replace(plan, missing=plan.missing | repair.from_manifests(installs, staging, view))
    advice += agent.login(config)
    if (store := config.secret_store) and store.aws and store.aws.preflight:
        advice += remote_secret.in_aws(store, store.aws, config)
    return replace(plan, findings=plan.findings + advice)


def before_destroy(config: StackConfig, previous: Json) -> list[Finding]:
    view = cluster_view.read(Api.of(config))
    refusal = []
    try:
        identity.require_same_cluster(config.context, previous.get("clusterUid", view.uid), view.uid)
    except identity.WrongCluster as error:
        return [Finding("stop", "Cluster", str(error))]
    try:
        identity.require_claim(view.marked.get(marks.CLAIM), previous.get("claim") or None, view.uid)
    except identity.WrongCluster as error:
        refusal = [Finding("stop", "Cluster", str(error))]
    found = [*refusal, *removal.findings(view, previous.get("parts"))]
    return found or [Finding("ok", "Cluster", "This stack has installed no controller here.")]


def decide(config: StackConfig, previous: Json, view: View, stack_name: str, *, previewing: bool) -> Plan:
    if identity.rebinding(view.uid) and previous.get("clusterUid") != view.uid:
        previous = {}
    try:
        _require_our_cluster(config, previous, view, stack_name)
    except identity.WrongCluster as error:
        return Plan({}, findings=[Finding("stop", "Cluster", str(error))])

    gpu_namespace = namespace_of(GPU_OPERATOR, config.components.gpu_operator)
    subcharts = decisions.site_subcharts(view, Owner("Helm", f"{gpu_namespace}/{GPU_OPERATOR.name}"))
    deciders = {
        key: decisions.Decider(
            part,
            config.components.of(part),
            view,
            dig(previous, "parts", key) or {},
            subcharts,
            identity.reclaiming(view.uid),
        )
        for key, part in PARTS.items()
    }
    decided = {key: decider.decide() for key, decider in deciders.items()}
    operator = decided["gpuOperator"]
    mark = view.marked.get(DEVICE_CONFIG_MARK)
    handed_over = mark and mark.retain and operator.owner == EXTERNAL
    recalled = Facts.recalled(previous)
    had_device_config = not handed_over if mark else recalled.device_config_only
    device_config_only = not operator.ours and (had_device_config or (operator.reused and not view.device_configs))
    runtime_config = inference.their_runtime_config(
        view, f"{decided['aimEngine'].namespace}/{AIM_ENGINE.name}" if decided["aimEngine"].ours else None
    )
    facts = Facts(
        their_runtime_config=runtime_config is not None,
        site_subcharts=subcharts if operator.ours else (),
        device_config_only=device_config_only,
        their_exporters=() if operator.ours or device_config_only else ExporterSet.of(view.device_configs),
        secrets_api="" if decided["externalSecrets"].ours else remote_secret.served_api(view),
        distribution=surroundings.distribution(view) or recalled.distribution,
        direct_hosts=surroundings.direct_hosts(view, recalled.direct_hosts) if config.has_proxy else (),
    )
    plan = Plan(decided, facts)
    findings: list[Finding | Harm] = [
        *health.kubernetes(view),
        *health.permissions(view, previewing=previewing),
        *health.unread(view),
        *(finding for decider in deciders.values() for finding in decider.findings),
    ]
    resolved = plan.resolve(config)
    if device_config_only and (
        problems := list(gpu_rules.problems(config.gpu, GPU_OPERATOR.version(operator.version), reused=True))
    ):
        findings += [Finding("stop", key, f"{message}.") for key, message in problems]
    else:
        installs = stack.installs(resolved, device_config_only=device_config_only)
        findings += _cluster_findings(resolved, plan, installs, view, runtime_config)
        digests = {install.part.key: install.digest for install in installs}
        plan = replace(plan, facts=facts.model_copy(update={"digests": digests}))
        plan = replace(plan, missing=repair.missing(resolved, plan, installs, view))
    return replace(plan, findings=consent.settle(findings, config.accept, view.uid, stack_name))


def _require_our_cluster(config: StackConfig, previous: Json, view: View, stack_name: str) -> None:
    identity.require_same_cluster(config.context, previous.get("clusterUid", view.uid), view.uid)
    claim, token = view.marked.get(marks.CLAIM), previous.get("claim")
    # After a first run that failed, only the state knows the token. A program cannot read that, and leaves the
    # check to the Claim resource. The CLI can, and passes "" if there is none.
    maybe_ours = token is None and claim and claim.stack.rpartition("/")[2] == stack_name.rpartition("/")[2]
    if not (maybe_ours or identity.reclaiming(view.uid)):
        identity.require_claim(claim, token or None, view.uid)


def _cluster_findings(
    config: StackConfig, plan: Plan, installs: list[Install], view: View, runtime_config: Json | None
) -> Iterator[Finding | Harm]:
    decided = plan.decisions
    namespaces = {install.namespace for install in installs} - {""}
    written = namespaces | {"kube-system"} | ({config.metrics.namespace} if config.metrics.needs_namespace else set())
    new = [install for install in installs if install.mark not in view.marked]
    yield from health.openshift(view, installs_more=bool(new) or marks.CLAIM not in view.marked)
    yield from terminating.findings(view, written)
    yield from health.webhooks(view, written, {mark.namespace for mark in view.marked.values()})
    yield from health.api_services(view)
    for install in new:
        yield from takeover.findings(install, view)
    yield from _gpu_findings(config, plan, next((each for each in installs if each.part is GPU_OPERATOR), None), view)
    yield from _queue_findings(plan, view)
    if decided["kserve"].reused:
        yield from inference.reused_kserve(view, decided["kserve"].namespace)
    if decided["aimEngine"].ours:
        yield from inference.kubernetes(view, decided["aimEngine"].version)
    if decided["aimEngine"].owner != EXTERNAL:
        yield from inference.models(config, view, runtime_config)
    yield from scrapers.findings(config.metrics, stack.exporters(config, plan.facts.their_exporters), view)
    yield from agent.findings(config, view, decided["agent"])
    if config.secret_store and (ours := decided["agent"]).ours:
        operator_is_ours = decided["externalSecrets"].ours
        yield from remote_secret.in_cluster(
            config.secret_store, view, ours.namespace, operator_is_ours=operator_is_ours
        )


def _gpu_findings(config: StackConfig, plan: Plan, install: Install | None, view: View) -> Iterator[Finding | Harm]:
    """`install` is None where the DeviceConfig is someone else's."""
    yield from gpus.nodes(view, config.gpu if install else None)
    yield from gpus.settings(config.gpu, plan.facts.distribution, applied=bool(install))
    for name in plan.facts.site_subcharts:
        yield Finding("ok", GPU_OPERATOR.title, f"The site runs its own {name}, so the chart's is left out.")
    if not install:
        if plan.decisions["gpuOperator"].reused:
            yield from reused.exporter(view, config.cluster_name)
        return
    existing = {name_of(each): each for each in view.device_configs}
    live = existing.get(name_of(install.after[0]))
    installed = install.mark in view.marked
    ours = live if installed else None
    yield from gpus.rivals(view, install, installed=installed)
    yield from gpus.dra_driver(view, installed=bool(ours))
    yield from gpus.standalone_labeller(config.gpu, live)
    yield from gpus.without_kmm(view, install, installed=bool(ours))
    yield from driver.obstacles(view, config.gpu, install.version, dig(live, "spec", "driver") or {})
    changes = (driver.changes(view, existing.get(name_of(wanted)), wanted) for wanted in install.after)
    yield from dict.fromkeys(finding for found in changes for finding in found)


def _queue_findings(plan: Plan, view: View) -> Iterator[Finding | Harm]:
    def starts(key: str, controllers: list[Json]) -> bool:
        """A settled part whose pod is down is not started by this run."""
        decision = plan.decisions[key]
        acts = decision.ours and (key not in view.marked or bool(decision.resume))
        return acts and not any(map(workloads.is_available, controllers))

    if (kueue := plan.decisions["kueue"]).reused:
        yield from reused.kueue(view)
    elif kueue.ours:
        yield from crds.kueue_needs_its_webhook(kueue.version)
    kaiwo = view.controllers(SIGNATURES["kaiwo"])
    if kaiwo or plan.decisions["kaiwo"].ours:
        # An agent that is installed again has replaced the list with AIRM's before.
        connected = "agent" in view.marked and view.marked["agent"].settled
        connects = starts("agent", view.agents()) and not connected
        yield from queues.findings(view, starts_kaiwo=starts("kaiwo", kaiwo), connects_agent=connects)


def _from_memory(config: StackConfig, previous: Json, cause: str, *, previewing: bool) -> Plan:
    if not previewing:
        return Plan(
            {},
            findings=[Finding("stop", "Cluster", f"It could not be read, so nothing is decided or changed. {cause}")],
        )
    basis = "follows what the last run decided" if previous else "assumes an empty cluster"
    findings = [
        Finding(
            "warn",
            "Cluster",
            f"It could not be read. {cause}",
            f"This preview {basis}. Not checked: the cluster's identity, version and health, your permissions, "
            "and what is installed there now.",
        ),
        *agent.renamed(previous.get("clusterName"), config.cluster_name),
        *driver.findings(previous.get("gpuDriver", {}), device_config.driver(config.gpu.driver)),
    ]
    plan = remembered(config, previous)
    return replace(plan, findings=findings + plan.findings)


def remembered(config: StackConfig, previous: Json) -> Plan:
    """What the last run decided, with no look at the cluster."""
    decided, findings = {}, []
    for key, part in PARTS.items():
        decided[key], found = decisions.without_cluster(
            part, config.components.of(part), dig(previous, "parts", key) or {}
        )
        findings += found
    return Plan(decided, Facts.recalled(previous), findings)
