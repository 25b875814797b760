"""Runs every check, and decides on every part, before anything changes."""

from collections.abc import Iterator
from dataclasses import replace

from airm_connect.catalog.parts import GPU_OPERATOR, PARTS
from airm_connect.charts.staging import Staging
from airm_connect.checks import (
    agent,
    charts,
    decisions,
    driver,
    gpus,
    health,
    remote_secret,
    removal,
    reused,
    scrapers,
    surroundings,
    takeover,
)
from airm_connect.checks.finding import Finding
from airm_connect.checks.plan import EXTERNAL, Facts, Plan
from airm_connect.cluster import identity, marks
from airm_connect.cluster import view as cluster_view
from airm_connect.cluster.api import Api, ApiError
from airm_connect.cluster.owners import Owner
from airm_connect.cluster.view import View
from airm_connect.config import rules
from airm_connect.config.models import StackConfig
from airm_connect.desired import device_config, stack
from airm_connect.desired.install import DEVICE_CONFIG_MARK, namespace_of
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
        installs = stack.installs(plan.resolve(config))
        staging.stage_all(installs)
        advice += charts.findings(installs, staging, view.version)
    advice += agent.login(config)
    if (store := config.secret_store) and store.aws and store.aws.preflight:
        advice += remote_secret.in_aws(store, store.aws, config)
    return replace(plan, findings=plan.findings + advice)


def before_destroy(config: StackConfig, previous: Json) -> list[Finding]:
    view = cluster_view.read(Api.of(config))
    try:
        identity.require_same_cluster(config.context, previous.get("clusterUid", view.uid), view.uid)
    except identity.WrongCluster as error:
        return [Finding("stop", "Cluster", str(error))]
    return list(removal.findings(view)) or [Finding("ok", "Cluster", "No stack has installed anything here.")]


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
    facts = Facts(
        site_subcharts=subcharts if operator.ours else (),
        device_config_only=device_config_only,
        their_exporters=() if operator.ours or device_config_only else ExporterSet.of(view.device_configs),
        secrets_api="" if decided["externalSecrets"].ours else remote_secret.served_api(view),
        distribution=surroundings.distribution(view) or recalled.distribution,
        direct_hosts=surroundings.direct_hosts(view, recalled.direct_hosts) if config.has_proxy else (),
    )
    plan = Plan(decided, facts)
    findings = [*health.kubernetes(view), *health.permissions(view, previewing=previewing)]
    findings += [finding for decider in deciders.values() for finding in decider.findings]
    return replace(plan, findings=[*findings, *_cluster_findings(plan.resolve(config), plan, view)])


def _require_our_cluster(config: StackConfig, previous: Json, view: View, stack_name: str) -> None:
    identity.require_same_cluster(config.context, previous.get("clusterUid", view.uid), view.uid)
    claim, token = view.marked.get(marks.CLAIM), previous.get("claim")
    # After a first run that failed, only the state knows the token, and the Claim resource checks it.
    maybe_ours = token is None and claim and claim.stack.rpartition("/")[2] == stack_name.rpartition("/")[2]
    if not (maybe_ours or identity.reclaiming(view.uid)):
        identity.require_claim(claim, token, view.uid)


def _cluster_findings(config: StackConfig, plan: Plan, view: View) -> Iterator[Finding]:
    installs = stack.installs(config, device_config_only=plan.facts.device_config_only)
    namespaces = {install.namespace for install in installs} - {""}
    written = namespaces | {"kube-system"} | ({config.metrics.namespace} if config.metrics.needs_namespace else set())
    yield from health.namespaces(view, written)
    yield from health.webhooks(view, written, {mark.namespace for mark in view.marked.values()})
    yield from health.api_services(view)
    ours_to_configure = any(install.part is GPU_OPERATOR for install in installs)
    yield from gpus.nodes(view, config.gpu if ours_to_configure else None)
    yield from gpus.settings(config.gpu, plan.facts.distribution, applied=ours_to_configure)
    for name in plan.facts.site_subcharts:
        yield Finding("ok", GPU_OPERATOR.title, f"The site runs its own {name}, so the chart's is left out.")
    for install in installs:
        installed = install.mark in view.marked
        if not installed:
            yield from takeover.findings(install, view)
        if install.part is GPU_OPERATOR:
            yield from gpus.rivals(view, install, installed=installed)
            live: Json = next(
                (each["spec"] for each in view.device_configs if name_of(each) in map(name_of, install.after)), {}
            )
            yield from driver.findings(live.get("driver", {}), install.after[0]["spec"]["driver"])
    if plan.decisions["gpuOperator"].reused and not plan.facts.device_config_only:
        yield from reused.exporter(view, config.cluster_name)
    if plan.decisions["kueue"].reused:
        yield from reused.kueue(view)
    yield from scrapers.findings(config.metrics, stack.exporters(config, plan.facts.their_exporters), view)
    yield from agent.findings(config, view, plan.decisions["agent"])
    if config.secret_store and (ours := plan.decisions["agent"]).ours:
        operator_is_ours = plan.decisions["externalSecrets"].ours
        yield from remote_secret.in_cluster(
            config.secret_store, view, ours.namespace, operator_is_ours=operator_is_ours
        )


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
