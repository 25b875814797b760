"""AIRM's agent, which connects the cluster to AIRM's broker, and the Secret with its credentials."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import SecretStr

from airm_connect import airm
from airm_connect.airm import records
from airm_connect.airm.login import Login
from airm_connect.charts import contents
from airm_connect.charts.sources import Chart
from airm_connect.cluster.credentials import digest_of
from airm_connect.cluster.rights import Right
from airm_connect.cluster.signature import Signature
from airm_connect.cluster.view import View
from airm_connect.config.airm import NO_TLS_SETTINGS, BrokerTls
from airm_connect.config.fields import Address, reveal
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import AMQP_PORT, PartSettings
from airm_connect.errors import ConfigError, Problem
from airm_connect.findings.finding import Finding
from airm_connect.kube import versions, workloads
from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import Json, dig, label_of, manifest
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
    secret_store,
    trial,
    tunnel,
)
from airm_connect.parts.agent.secret_store import FromStore
from airm_connect.parts.kit import flows, probes, work
from airm_connect.parts.kit.checks import Input, PreflightCheck, Results
from airm_connect.parts.kit.context import InstallContext, PreflightContext
from airm_connect.parts.kit.decision import Decision
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.install import AirmRecord, Install, namespace_of
from airm_connect.parts.kit.part import Need, Part
from airm_connect.parts.kit.policy import PART_LABEL
from airm_connect.parts.kit.reading import Reading
from airm_connect.parts.kit.record import Facts, Record
from airm_connect.parts.kit.subject import VerifyCheck, VerifyContext

__all__ = ["PART", "Agent", "Direct", "digest_of"]


class Direct(NamedTuple):
    """These are only passed along, so they may be Pulumi outputs."""

    username: object
    password: object
    digest: object


_SECRETS = {Direct: airm.RABBITMQ_SECRET, FromStore: secret_store.SECRET, AirmRecord: records.SECRET}


class Agent(Part):
    def refuses(self, version: str) -> str | None:
        if versions.older(version, "1.1"):
            return f"this chart ignores clusterName and reports as demo-cluster. Use {self.versions[0]} or later"
        return None

    def config_problems(self, config: StackConfig) -> Iterator[Problem]:
        yield from rules.problems(config)
        aim = config.components.aim_engine
        watches_v1alpha1 = not versions.older(self.versions[0], self.version(config.components.of(self).version))
        if aim.mode != "external" and watches_v1alpha1 and versions.older("0.2.7", aim.version):
            message = "no longer serves AIMService v1alpha1, which the agent watches. Use 0.2.7 or earlier"
            yield Problem("components.aimEngine.version", message)

    def export_problems(self, config: StackConfig) -> Iterator[Problem]:
        if config.airm.registers:
            fix = 'Remove it, and use AIRM\'s "Connect a cluster" dialog'
            yield Problem("airm.register", f"needs Pulumi's state, to keep a secret that AIRM shows once. {fix}")

    def config_warnings(self, config: StackConfig) -> Iterable[Problem]:
        return rules.warnings(config)

    def install(self, context: InstallContext) -> Install:
        config = context.config
        username, password = (reveal(each or "") for each in (config.rabbitmq_username, config.rabbitmq_password))
        direct = Direct(SecretStr(username), SecretStr(password), SecretStr(digest_of(username, password)))
        credentials: Direct | FromStore | AirmRecord = FromStore.of(config, context.facts.secrets_api) or direct
        if config.airm.registers:
            login = Login.of(config.airm, config)
            credentials = AirmRecord(login, config.cluster_name, config.airm.kube_api_url or "", config.airm.deregister)
        settings = context.settings(self)
        install = self.build(
            settings, config.cluster_name, config.broker, credentials, context.decisions, config.rabbitmq_tls
        )
        return (
            replace(install, restarts=restart.noted(install.restarts or {}))
            if context.facts.agent_as_installed
            else install
        )

    def observe(self, situation: PreflightContext) -> Json:
        if situation.facts.exported or not situation.decisions[self.key].ours:
            return {}
        wanted = self.install(replace(situation, facts=Facts())).restarts or {}
        return {"agent_as_installed": restart.is_spared(situation.view, wanted)}

    def build(
        self,
        settings: PartSettings,
        cluster_name: str,
        broker: Address,
        credentials: Direct | FromStore | AirmRecord,
        decisions: Mapping[str, Decision],
        tls: BrokerTls = NO_TLS_SETTINGS,
    ) -> Install:
        namespace, broker = namespace_of(self, settings), broker.with_port()
        if problems := list(rules.of_tls(broker, tls)):
            raise ConfigError(problems)
        secret = _SECRETS[type(credentials)]
        host, port = tunnel.ENTRANCE if broker.tls else broker
        rabbitmq = {"host": host, "port": port, "userSecretName": secret}
        install = Install(
            self,
            settings,
            {"airm": {"agent": {"clusterName": cluster_name, "rabbitmq": rabbitmq}}},
            restarts=restart.fields(
                namespace,
                credentials.digest if isinstance(credentials, Direct) else digest_of(),
                decisions.get(external_secrets.PART.key),
            ),
            flows=_flows(namespace, broker),
        )
        if broker.tls:
            files = tunnel.config_map(broker, tls, namespace)
            install = replace(install, before=(files,), our_patches=(tunnel.sidecar(broker, tls, files),))
        if isinstance(credentials, AirmRecord):
            return replace(install, record=credentials)
        if isinstance(credentials, Direct):
            data = {"username": credentials.username, "password": credentials.password}
            return replace(
                install, before=(manifest("v1", "Secret", secret, namespace, stringData=data), *install.before)
            )
        chain = secret_store.objects(credentials.store, credentials.keys, namespace, credentials.api_version)
        return replace(
            install, chain=tuple(chain), handling={label_of(obj): secret_store.handling(obj) for obj in chain}
        )

    def check_chart(self, path: Path, install: Install) -> None:
        """A chart that ignores the name would rename the cluster in AIRM, whatever its version says."""
        deployments = (obj for obj in contents.controller(path, install) if obj["kind"] == "Deployment")
        names = {dig(workloads.variables(each), airm.CLUSTER_LABEL, "value") for each in deployments} - {None}
        if names != {dig(install.values, "airm", "agent", "clusterName")}:
            message = "this chart does not pass clusterName on to the agent. Use the published 2.0.0 or later"
            raise ConfigError([Problem("components.agent.version", message)])

    def outputs(self, config: StackConfig) -> Json:
        broker = identity.spelt(config.broker)
        return {"forAirmAdministrator": {"clusterName": config.cluster_name, "broker": broker}}

    def preflight_checks(self) -> Iterable[PreflightCheck[PreflightContext]]:
        return [
            PreflightCheck("the agent that runs", Input.CONFIG | Input.CLUSTER, self._preflight),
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
        ]

    def _preflight(self, situation: PreflightContext) -> Results:
        config, decision = situation.config, situation.decisions[self.key]
        yield from identity.findings(config, situation.view, decision)
        if config.airm.url and decision.ours:
            yield from registration.findings(situation, decision.namespace)
        elif config.airm.registers and decision.reused:
            message = "The agent is someone else's, so airm.register has no effect."
            yield Finding("warn", self.title, message, "Remove the key.", code="no-effect")
        if config.secret_store and decision.ours:
            ours = situation.decisions[external_secrets.PART.key].ours
            yield from remote_secret.in_cluster(
                config.secret_store, situation.view, decision.namespace, operator_is_ours=ours
            )

    def destinations(self, config: StackConfig) -> Iterable[Address]:
        return [config.broker]

    def rights(self, purpose: str) -> set[Right]:
        return finalizers.RIGHTS if purpose == "up" else set()

    def read(self, view: View, namespace: str) -> Reading:
        return identity.read(view)

    def before_destroy_elsewhere(self, config: StackConfig, previous: Record) -> Iterable[Finding]:
        return registration.before_destroy(config, previous)

    def work_at_risk(self, view: View, namespace: str) -> Iterable[Json]:
        return work.of_projects(view)

    def after_uninstall(self, api: Api, namespace: str, seconds: float) -> None:
        finalizers.clear(api, namespace, seconds)

    def finalizers(self, view: View) -> Iterable[tuple[str, Json, frozenset[str]]]:
        return (("namespace", each, finalizers.NAMES) for each in view.namespaces)

    def deployments(self, view: View) -> list[Json]:
        """Its release may be all of AIRM, but only its webhook shares its image."""
        controllers = view.controllers(self.signature)
        images = {container["image"] for each in controllers for container in workloads.containers(each)}
        return controllers + [each for each in view.deployments if workloads.containers(each)[0]["image"] in images]

    def crash_causes(self) -> tuple[str, ...]:
        return (*connection.BROKER_FAULTS, "agent-log")

    def checks(self) -> Mapping[str, Iterable[VerifyCheck]]:
        def probe(subject: VerifyContext) -> Iterable[Finding]:
            return probes.probe_from(subject, self, connection.address(subject))

        return {self.row: [connection.login, connection.log, probe], "airm": [control_plane.check]}


def _flows(namespace: str, broker: Address) -> tuple[Flow, ...]:
    own = (namespace, {PART_LABEL: PART.name})
    return (
        Flow("out", "AIRM's broker", (broker.port or AMQP_PORT,), key="rabbitmqHost"),
        Flow("out", "The agent, from its heartbeat CronJob", (8000, "http"), selects=own),
        Flow("in", "Its heartbeat CronJob", (8000, "http"), selects=own),
    )


PART = Agent(
    key="agent",
    name="agent",
    title="AIRM agent",
    versions=("2.0.0",),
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
    flows=(flows.webhook(9443, "webhook"),),
    doubles=("*-webhook",),  # The agent elects no leader, and two would share AIRM's commands between them.
)
