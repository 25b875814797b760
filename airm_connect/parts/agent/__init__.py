"""AIRM's agent, which connects the cluster to AIRM's broker, and the Secret with its credentials."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from airm_connect import airm
from airm_connect.airm import records as records
from airm_connect.airm.login import Login as Login
from airm_connect.charts import contents as contents
from airm_connect.charts.sources import Chart
from airm_connect.cluster.credentials import digest_of as digest_of
from airm_connect.cluster.rights import Right as Right
from airm_connect.cluster.signature import Signature
from airm_connect.cluster.view import View
from airm_connect.config.airm import NO_TLS_SETTINGS as NO_TLS_SETTINGS
from airm_connect.config.airm import BrokerTls as BrokerTls
from airm_connect.config.fields import Address
from airm_connect.config.fields import reveal as reveal
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import AMQP_PORT
from airm_connect.config.settings import PartSettings as PartSettings
from airm_connect.errors import ConfigError as ConfigError
from airm_connect.errors import Problem
from airm_connect.findings.finding import Finding
from airm_connect.kube import versions, workloads
from airm_connect.kube.client.api import Api as Api
from airm_connect.kube.manifests import Json, dig
from airm_connect.kube.manifests import label_of as label_of
from airm_connect.kube.manifests import manifest as manifest
from airm_connect.parts import external_secrets
from airm_connect.parts.agent import (
    connection,
    control_plane,
    finalizers,
    identity,
    moves,
    registration,
    remote_secret,
    restart,
    rules,
    sources,
    trial,
    tunnel,
)
from airm_connect.parts.agent.secret_store import FromStore as FromStore
from airm_connect.parts.kit import flows, probes, work
from airm_connect.parts.kit.checks import Input, PreflightCheck, Results
from airm_connect.parts.kit.context import InstallContext, PreflightContext
from airm_connect.parts.kit.context import RemovalContext as RemovalContext
from airm_connect.parts.kit.decision import Decision as Decision
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.install import AirmRecord as AirmRecord
from airm_connect.parts.kit.install import Install, Phase, namespace_of
from airm_connect.parts.kit.install import OwnObject as OwnObject
from airm_connect.parts.kit.install import own_objects as own_objects
from airm_connect.parts.kit.part import Adoption, Checks, Part, Removal, Verification
from airm_connect.parts.kit.part import stranded as stranded
from airm_connect.parts.kit.part import usual_deployments as usual_deployments
from airm_connect.parts.kit.policy import PART_LABEL
from airm_connect.parts.kit.reading import Reading as Reading
from airm_connect.parts.kit.record import Facts
from airm_connect.parts.kit.record import Record as Record
from airm_connect.parts.kit.spec import Need, Pods, Unsupported
from airm_connect.parts.kit.subject import VerifyCheck as VerifyCheck
from airm_connect.parts.kit.subject import VerifyContext


def _config_problems(config: StackConfig) -> Iterator[Problem]:
    yield from rules.problems(config)
    aim = config.components.aim_engine
    watches_v1alpha1 = not versions.older(PART.versions[0], PART.version(config.components.of(PART).version))
    if aim.mode != "external" and watches_v1alpha1 and versions.older("0.2.7", aim.version):
        message = "no longer serves AIMService v1alpha1, which the agent watches. Use 0.2.7 or earlier"
        yield Problem("components.aimEngine.version", message)


def _observe(context: PreflightContext) -> Json:
    if context.facts.exported or not context.decision(PART.key).ours:
        return {}
    wanted = _install(replace(context, facts=Facts())).restarts or {}
    return {"agent_as_installed": restart.is_spared(context.view, wanted)}


def _install(context: InstallContext) -> Install:
    config, settings = context.config, context.settings(PART)
    namespace, broker = namespace_of(PART, settings), config.broker
    login = sources.of(config, namespace, context.facts.secrets_api)
    host, port = tunnel.ENTRANCE if broker.tls else broker
    rabbitmq = {"host": host, "port": port, "userSecretName": login.secret_name}
    restarts = restart.fields(namespace, login.digest, context.decisions.get(external_secrets.PART.key))
    install = Install(
        PART,
        settings,
        {"airm": {"agent": {"clusterName": config.cluster_name, "rabbitmq": rabbitmq}}},
        login.objects,
        flows=_flows(namespace, broker),
        record=login.record,
        restarts=restart.noted(restarts) if context.facts.agent_as_installed else restarts,
    )
    if not broker.tls:
        return install
    files = tunnel.config_map(broker, config.rabbitmq_tls, namespace)
    return replace(install, our_patches=(tunnel.sidecar(broker, config.rabbitmq_tls, files),)).adding(
        Phase.BEFORE, [files]
    )


def _chart_problems(install: Install, objects: list[Json]) -> Iterator[Problem]:
    """Refuse a chart that ignores the name, whatever its version says: it would rename the cluster in AIRM."""
    deployments = (obj for obj in objects if obj["kind"] == "Deployment")
    names = {dig(workloads.variables(each), airm.CLUSTER_LABEL, "value") for each in deployments} - {None}
    if names != {dig(install.values, "airm", "agent", "clusterName")}:
        message = "this chart does not pass clusterName on to the agent. Use the published 2.0.0 or later"
        yield Problem("components.agent.version", message)


def _outputs(config: StackConfig) -> Json:
    broker = identity.spelt(config.broker)
    return {"forAirmAdministrator": {"clusterName": config.cluster_name, "broker": broker}}


def _preflight(context: PreflightContext) -> Results:
    config, decision = context.config, context.decision(PART.key)
    yield from identity.findings(config, context.view, decision)
    if config.airm.url and decision.ours:
        yield from registration.findings(context, decision.namespace)
    elif config.airm.registers and decision.reused:
        message = "The agent is someone else's, so airm.register has no effect."
        yield Finding("warn", PART.title, message, "Remove the key.", code="no-effect")
    if config.secret_store and decision.ours:
        ours = context.decision(external_secrets.PART.key).ours
        yield from remote_secret.in_cluster(
            config.secret_store, context.view, decision.namespace, operator_is_ours=ours
        )


def _deployments(view: View) -> list[Json]:
    """Its release may be all of AIRM, but only its webhook shares its image."""
    controllers = view.controllers(PART.signature)
    images = {container["image"] for each in controllers for container in workloads.containers(each)}
    return controllers + [each for each in view.deployments if workloads.containers(each)[0]["image"] in images]


def _probe(subject: VerifyContext) -> Iterable[Finding]:
    return probes.probe_from(subject, PART, connection.address(subject))


def _flows(namespace: str, broker: Address) -> tuple[Flow, ...]:
    own = (namespace, {PART_LABEL: PART.name})
    return (
        Flow("out", "AIRM's broker", (broker.port or AMQP_PORT,), key="rabbitmqHost"),
        Flow("out", "The agent, from its heartbeat CronJob", (8000, "http"), selects=own),
        Flow("in", "Its heartbeat CronJob", (8000, "http"), selects=own),
    )


PART: Part = Part(
    key="agent",
    name="agent",
    title="AIRM agent",
    versions=("2.0.0",),
    unsupported=Unsupported(
        "this chart ignores clusterName and reports as demo-cluster. Use 2.0.0 or later", below="1.1"
    ),
    namespace="airm",
    controller=Chart("oci://registry-1.docker.io/amdenterpriseai", "airm-agent-chart"),
    needs=(
        Need("certManager"),
        Need("gatewayApi", "crds"),
        Need("externalSecrets"),  # The agent looks for it once, at start.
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
    ),
    component="ClusterAgent",
    secret_keys={
        "username": "the cluster-id from AIRM",
        "password": "the cluster-secret from AIRM",
        "accessKeyID": "the id of the AWS key",
        "secretAccessKey": "the AWS key",
    },
    # The agent elects no leader, and two would share AIRM's commands between them.
    pods=Pods(flows=(flows.webhook(9443, "webhook"),), doubled=("*-webhook",)),
    install=_install,
    observe=_observe,
    outputs=_outputs,
    checks=Checks(
        config=_config_problems,
        config_warnings=rules.warnings,
        chart=_chart_problems,
        preflight=[
            PreflightCheck("the agent that runs", Input.CONFIG | Input.CLUSTER, _preflight),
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
        rights_for_up=finalizers.RIGHTS,
    ),
    verification=Verification(
        rows={"agent": [connection.login, connection.log, _probe], "airm": [control_plane.check]},
        crash_causes=(*connection.BROKER_FAULTS, "agent-log"),
        deployments=_deployments,
    ),
    adoption=Adoption(read=lambda view, _namespace: identity.read(view)),
    removal=Removal(
        work_at_risk=lambda context: work.of_projects(context.view),
        outside_cluster=registration.before_destroy,
        finalizers=lambda view: [("namespace", namespace, finalizers.NAMES) for namespace in view.namespaces],
        clean_up=finalizers.clear,
    ),
)
