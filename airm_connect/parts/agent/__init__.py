"""AIRM's agent, which connects the cluster to AIRM's broker, and the Secret with its credentials."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from airm_connect import airm
from airm_connect.charts.sources import Chart
from airm_connect.cluster.signature import DryRunSample, Signature
from airm_connect.cluster.view import View
from airm_connect.config.fields import Address
from airm_connect.config.models import StackConfig
from airm_connect.findings.finding import Finding
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, dig
from airm_connect.kube.patches import Patch
from airm_connect.parts import external_secrets
from airm_connect.parts.agent import (
    connection,
    control_plane,
    heartbeat_probe,
    identity,
    log_reading,
    moves,
    preflight,
    registration,
    restart,
    rules,
    sources,
    standing,
    trial,
    tunnel,
)
from airm_connect.parts.agent.finalizers import FINALIZERS
from airm_connect.parts.kit import flows, probes, symptoms, work
from airm_connect.parts.kit.checks import Input, PreflightCheck
from airm_connect.parts.kit.context import InstallContext, PreflightContext
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.install import Install, Phase, namespace_of
from airm_connect.parts.kit.part import Adoption, Checks, Part, Removal, Verification
from airm_connect.parts.kit.policy import PART_LABEL
from airm_connect.parts.kit.record import Facts
from airm_connect.parts.kit.spec import Need, Pods, Unsupported
from airm_connect.parts.kit.verify_context import VerifyContext

_PORT = 8000


def _install(context: InstallContext) -> Install:
    config, settings = context.config, context.settings(PART)
    namespace = namespace_of(PART, settings)
    broker = config.broker
    login = sources.of(config, namespace, context.facts.secrets_api)
    host, port = tunnel.ENTRANCE if broker.tls else broker
    rabbitmq = {"host": host, "port": port, "userSecretName": login.secret_name}
    deployment = standing.deployment_name(settings.release)
    restarts = restart.fields(namespace, deployment, login.digest, context.decisions.get(external_secrets.PART.key))
    service = f"{deployment}:{dig(settings.values, 'airm', 'agent', 'servicePort') or _PORT}"
    probe = heartbeat_probe.objects(namespace, service, config.cluster_name, context.facts.cluster_uid)
    install = Install(
        PART,
        settings,
        {"airm": {"agent": {"clusterName": config.cluster_name, "rabbitmq": rabbitmq}}},
        (*login.objects, *probe),
        flows=_flows(namespace, broker),
        # The heartbeat's Job waits for the agent's full name. The name alone resolves in any cluster's domain.
        our_patches=(Patch.replacing_text("heartbeat", "CronJob", f".{namespace}.svc.cluster.local", ""),),
        record=login.record,
        restarts=restart.on_deployment(restarts) if context.facts.agent_as_installed else restarts,
    )
    if not broker.tls:
        return install
    files = tunnel.config_map(broker, config.rabbitmq_tls, namespace)
    sidecar = tunnel.sidecar(broker, config.rabbitmq_tls, files, deployment)
    return replace(install, our_patches=(*install.our_patches, sidecar)).adding(Phase.BEFORE, [files])


def _flows(namespace: str, broker: Address) -> tuple[Flow, ...]:
    own = (namespace, {PART_LABEL: PART.name})
    probe = flows.PodGroup("heartbeat-probe", "The heartbeat probe", {"matchLabels": heartbeat_probe.LABELS})
    return (
        Flow("out", "AIRM's broker", (broker.port or 0,), key="rabbitmqHost"),
        Flow("out", "The agent, from its heartbeat CronJob and probe", (_PORT, "http"), selects=own),
        Flow("in", "Its heartbeat CronJob and probe", (_PORT, "http"), selects=own),
        Flow("in", "The forwarder or your own scraper, to the heartbeat probe", (heartbeat_probe.PORT,), probe),
    )


def probe_namespace(context: InstallContext) -> str:
    """Return the namespace of the heartbeat probe, or nothing where the agent is not the stack's."""
    settings = context.settings(PART)
    return "" if settings.mode == "external" else namespace_of(PART, settings)


def _observe_restarts(context: PreflightContext) -> Json:
    decision = context.decision(PART.key)
    if context.facts.exported or not decision.ours:
        return {}
    located = context.config.components.model_copy(update={"agent": decision.located(context.settings(PART))})
    config = context.config.model_copy(update={"components": located})
    on_pods = _install(replace(context, config=config, facts=Facts())).restarts or {}
    return {"agent_as_installed": restart.is_spared(context.view, on_pods)}


def _outputs(config: StackConfig) -> Json:
    broker = identity.spelt(config.broker)
    return {"forAirmAdministrator": {"clusterName": config.cluster_name, "broker": broker}}


def _heartbeat_job(context: VerifyContext) -> Iterator[Finding]:
    return symptoms.of_cron_jobs(context, context.agent)


def _probe_broker(context: VerifyContext) -> Iterable[Finding]:
    return probes.probe_from(context, PART, connection.address(context))


def _agent_and_webhook(view: View) -> list[Json]:
    """List the Deployments with the agent's image. The agent's Helm release may hold all of AIRM, so is no guide."""
    agents = view.controllers(PART.signature)
    containers = [container for agent in agents for container in workloads.containers(agent)]
    images = {container["image"] for container in containers}
    return agents + [found for found in view.deployments if workloads.containers(found)[0]["image"] in images]


PART: Part = Part(
    key="agent",
    name="agent",
    title="AIRM agent",
    versions=("2.0.0",),
    unseen=("2.1.0",),
    unsupported=Unsupported(
        "this chart ignores clusterName and reports as demo-cluster. Use 2.0.0 or later", below="1.1"
    ),
    namespace="airm",
    controller=Chart("oci://registry-1.docker.io/amdenterpriseai", "airm-agent-chart"),
    needs=(
        Need("certManager"),
        Need("gatewayApi", "crds"),
        Need("externalSecrets"),  # The agent looks for ESO's API once, at start.
        # AIRM may send work as soon as the agent connects.
        *map(Need, ("gpuOperator", "kueue", "kuberay", "appwrapper", "kaiwo", "kserve", "aimEngine")),
    ),
    reserved={
        "airm.agent.clusterName": "set clusterName, which also feeds the exporter",
        "airm.agent.rabbitmq": "set rabbitmqHost and rabbitmqPort",
    },
    signature=Signature(
        "airm-(agent|dispatcher)",  # Before 1.0 the agent was called the dispatcher.
        (),
        oldest="1.0.0",
        variables=airm.AGENT_VARIABLES,
        webhooks=r".*\.airm\.silogen\.ai",
        sample=DryRunSample("", "secrets", "Secret"),
    ),
    component="ClusterAgent",
    secret_keys={
        "username": "the cluster-id from AIRM",
        "password": "the cluster-secret from AIRM",
        "accessKeyID": "the id of the AWS key",
        "secretAccessKey": "the AWS key",
    },
    # The agent elects no leader, and two would share AIRM's commands between them.
    pods=Pods(flows=(flows.webhook(9443, "webhook"),), doubled=("*-webhook",), undisturbed=("*",)),
    install=_install,
    observe=lambda context: {"cluster_uid": context.view.uid} | _observe_restarts(context),
    outputs=_outputs,
    checks=Checks(
        config=rules.problems,
        config_warnings=rules.warnings,
        chart=rules.chart_problems,
        preflight=[
            PreflightCheck("the agent that runs", Input.CONFIG | Input.CLUSTER, preflight.findings),
            PreflightCheck(
                "what a new name, cluster id or broker costs",
                Input.CONFIG | Input.CLUSTER,
                moves.by_settings,
                moves.concerns,
            ),
            PreflightCheck("the name and the login in the objects that change", Input.CLUSTER, moves.by_objects),
            PreflightCheck(
                "the broker after the stack's patches", Input.CONFIG | Input.CLUSTER | Input.CHARTS, moves.by_chart
            ),
            PreflightCheck("whether the agent's password is encrypted", Input.CONFIG, trial.scheme),
            PreflightCheck("the agent's credentials", Input.CONFIG | Input.NETWORK, trial.findings),
        ],
        destinations=lambda config: [config.broker],
        rights_for_up=FINALIZERS.rights,
    ),
    verification=Verification(
        rows={
            "agent": [connection.login, connection.log, _probe_broker, _heartbeat_job],
            "airm": [control_plane.check],
        },
        crash_causes=(*log_reading.BROKER_FAULTS, "agent-log"),
        deployments=_agent_and_webhook,
    ),
    adoption=Adoption(read=lambda view, _namespace: identity.read(view)),
    removal=Removal(
        work_at_risk=lambda context: work.of_projects(context.view),
        outside_cluster=registration.before_destroy,
        finalizers=lambda view: [("namespace", namespace, FINALIZERS.names) for namespace in view.namespaces],
        clean_up=FINALIZERS.clear,
    ),
)
