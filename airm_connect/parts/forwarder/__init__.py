"""The forwarder, from the exporters to the store. `pipeline` says what to scrape and where to send it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from urllib.parse import urlsplit

from pydantic import SecretStr

from airm_connect import airm
from airm_connect.cluster.rights import Right, to
from airm_connect.cluster.view import View
from airm_connect.config.fields import Address
from airm_connect.config.metrics import Metrics, MetricsSecrets
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import PartSettings, Site
from airm_connect.config.stores import BUILT_IN_USER, PROMETHEUS_PORT, without_query
from airm_connect.errors import ConfigError, Problem
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json, label_of, map_secrets, secrets_in
from airm_connect.parts import gpu_operator
from airm_connect.parts.forwarder import (
    alerts,
    alloy,
    built_in,
    exposure,
    gpu_use,
    losses,
    opentelemetry,
    ownership,
    pod_monitor,
    prometheus,
    rules,
    scrapers,
    store,
    vector,
    workload,
)
from airm_connect.parts.forwarder.pipeline import Exporters, Pipeline, Program
from airm_connect.parts.kit import flows, probes
from airm_connect.parts.kit.checks import Input, PreflightCheck, Results
from airm_connect.parts.kit.context import InstallContext, PreflightContext
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.install import Generated, Handling, Home, Install
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.subject import VerifyCheck, VerifyContext

_PROGRAMS: dict[str, Callable[[Pipeline], Sequence[Program]]] = {
    "prometheus-agent": prometheus.programs,
    "opentelemetry": opentelemetry.programs,
    "alloy": alloy.programs,
    "vector": vector.programs,
}
_WORKLOADS = ("Deployment", "DaemonSet", "StatefulSet")


class Forwarder(Part):
    def config_problems(self, config: StackConfig) -> Iterable[Problem]:
        return rules.problems(config.metrics, config)

    def config_warnings(self, config: StackConfig) -> Iterable[Problem]:
        return rules.warnings(config.metrics, config)

    def install(self, context: InstallContext) -> Install:
        config = context.config
        exporters = Exporters(*gpu_operator.PART.exporters(context))
        return self.build(config.metrics, config, config, exporters, config.cluster_name, context.facts.lone_stack)

    def build(
        self,
        metrics: Metrics,
        secrets: MetricsSecrets,
        site: Site,
        exporters: Exporters,
        cluster_name: str = "",
        lone_stack: str = "",
    ) -> Install:
        def given(password: SecretStr | None) -> list[Json]:
            return _objects(
                Pipeline(metrics, secrets.model_copy(update={"metrics_password": password}), exporters, cluster_name),
                site,
            )

        generates = metrics.store == "built-in" and not secrets.metrics_password
        objects = _with_generated_password(given) if generates else given(secrets.metrics_password)
        objects = [ownership.signed(obj, lone_stack) for obj in objects]
        # Its role lives beside the exporter, and need not wait for the GPU Operator.
        homes = [Home("exporter", exporters.namespace, "privileged")]
        if metrics.needs_namespace:
            homes.append(Home("metrics", metrics.namespace, "restricted"))
        return Install(
            self,
            PartSettings(mode="auto" if objects else "external", namespace=metrics.namespace),
            {},
            before=tuple(obj for obj in objects if obj["kind"] not in _WORKLOADS),
            after=tuple(obj for obj in objects if obj["kind"] in _WORKLOADS),
            # The store's Service may wait for a load balancer.
            handling={label_of(obj): Handling("never") for obj in objects if obj["kind"] == "Service"},
            own_homes=tuple(homes),
            password="metrics-store" if generates else "",
            flows=tuple(_flows(metrics, exporters)),
        )

    def outputs(self, config: StackConfig) -> Json:
        notes = [
            "AIRM reads one store for all its clusters, and its own API's metrics (port 9009) must reach that "
            "store too."
        ]
        if needs := rules.query_needs(config.metrics, config):
            notes.append(
                f"Queries probably need {needs}. AIRM has no setting for that: point it at a proxy that adds that."
            )
        if config.metrics.user:
            notes.append(
                "Queries need a login. Put it in the URL, as in https://USER:PASSWORD@host, percent-encoded. AIRM logs "
                "that URL, so prefer a login that can only read."
            )
        if config.metrics.store == "built-in" and not config.metrics.query_url:
            notes.append(
                f"From another cluster, use the {config.metrics.built_in.service_type} address of that Service."
            )
        if config.metrics_query_url:
            notes.append("Use the URL in the stack's secret metricsQueryUrl. The one shown here lacks its credential.")
        query_url = (
            without_query(config.metrics.prometheus_url or "")
            or "the query URL of the store that holds this cluster's metrics"
        )
        selector = f'{{kube_cluster_name="{config.cluster_name}"}}'
        return {"forAirmAdministrator": {"metricsSelector": selector, "prometheusUrl": query_url, "notes": notes}}

    def preflight_checks(self) -> Iterable[PreflightCheck[PreflightContext]]:
        return [
            PreflightCheck("who else scrapes the exporter", Input.CONFIG | Input.CLUSTER, self._preflight),
            PreflightCheck("what the metrics settings expose", Input.CONFIG, exposure.findings),
            PreflightCheck("whether another stack forwards metrics", Input.CONFIG | Input.CLUSTER, self._overwrites),
            PreflightCheck("what the built-in store would lose", Input.CLUSTER, losses.findings, losses.concerns),
        ]

    def _overwrites(self, situation: PreflightContext) -> Results:
        install = situation.install_of(self)
        return ownership.overwrites(situation, install) if install else ()

    def leaving(self, situation: PreflightContext, kind: str) -> Iterable[Json]:
        return losses.leaving(situation) if kind == "StatefulSet" else ()

    def before_destroy(self, view: View, namespace: str, lone_stack: str) -> Results:
        stores = losses.running_stores(view)
        return losses.store_goes(live for live in stores if ownership.is_ours(live, lone_stack, view))

    def _preflight(self, situation: PreflightContext) -> Iterable[Finding]:
        exporters = Exporters(*gpu_operator.PART.exporters(situation))
        return scrapers.findings(situation.config.metrics, exporters, situation.view)

    def rights(self, purpose: str) -> set[Right]:
        monitors = to("list", "monitoring.coreos.com", "podmonitors servicemonitors")
        built_in_store = to("get", "apps", "statefulsets") | to("get", "", "persistentvolumeclaims")
        return monitors | to("list", "opentelemetry.io", "opentelemetrycollectors") | built_in_store

    def destinations(self, config: StackConfig) -> Iterable[Address]:
        """The built-in store is not there yet."""
        address = config.metrics.store != "built-in" and _store_address(config)
        return [address] if address else []

    def alerts(self, config: StackConfig) -> Iterable[Json]:
        return alerts.rules(config.cluster_name, config.metrics)

    def deployments(self, view: View) -> list[Json]:
        return store.deployments(view)

    @property
    def row(self) -> str:
        return "forwarding"

    def checks(self) -> Mapping[str, Iterable[VerifyCheck]]:
        def probe(subject: VerifyContext) -> Iterable[Finding]:
            return probes.probe_from(subject, self, _store_address(subject.config))

        return {self.row: [store.forwarder, store.samples, probe], "store": [store.answers]}


def _objects(pipeline: Pipeline, site: Site) -> list[Json]:
    """The forwarder's, and the built-in store's."""
    metrics = pipeline.metrics
    if problems := list(rules.problems(metrics, pipeline.secrets)):
        raise ConfigError(problems)
    found = built_in.objects(metrics, pipeline.secrets) if metrics.store == "built-in" else []
    if metrics.idle_preemption:
        found += gpu_use.objects(pipeline)
    if metrics.runs_forwarder:
        found += workload.objects(pipeline, _PROGRAMS[metrics.forwarder](pipeline), site)
    return [*found, pod_monitor.pod_monitor(pipeline)] if metrics.forwarder == "pod-monitor" else found


def _flows(metrics: Metrics, exporters: Exporters) -> Iterator[Flow]:
    if metrics.runs_forwarder or metrics.idle_preemption:
        yield from flows.basics()
        ports = tuple(sorted({each.port for each in exporters.sets} or {airm.EXPORTER_PORT}))
        yield Flow("out", "The exporters", ports, selects=(exporters.namespace, airm.EXPORTER_POD_LABELS))
    if metrics.idle_preemption:
        yield Flow("in", "Kaiwo, with `metrics.idlePreemption`", (PROMETHEUS_PORT,))
    if metrics.runs_forwarder:
        yield Flow("out", "The store", flows.port_of(metrics.write_url), proxied=True, key="metrics.remoteWriteUrl")
    if metrics.store == "built-in":
        yield Flow("in", "AIRM and every forwarder, to the built-in store", (PROMETHEUS_PORT,))


def _with_generated_password(build: Callable[[SecretStr], list[Json]]) -> list[Json]:
    """The objects' shape does not depend on the password. So build it now, and each secret once that is known."""
    positions = itertools.count()

    @cache
    def secrets(password: str) -> list[SecretStr]:
        return secrets_in(build(SecretStr(password)))

    def deferred(_: SecretStr) -> Generated:
        position = next(positions)
        return Generated(lambda password: secrets(password)[position].get_secret_value())

    objects: list[Json] = map_secrets(build(SecretStr("unknown")), deferred)
    return objects


def _store_address(config: StackConfig | None) -> Address | None:
    """Where the forwarder connects: the store, unless a proxy may stand between."""
    url = urlsplit(config.metrics.write_url or "") if config else None
    if not (config and url and url.hostname) or (config.has_proxy and not url.hostname.endswith(".svc")):
        return None
    return Address(url.hostname, url.port or (443 if url.scheme == "https" else 80))


PART = Forwarder(
    key="forwarder",
    name=workload.NAME,
    title="Metrics forwarding",
    versions=(),
    namespace=None,
    controller=None,
    component="MetricsForwarding",
    secret_keys={
        "password": "the store's password",
        "token": "the store's bearer token",
        "key": "the client certificate's key, as PEM",
        "url": "the whole remote-write URL, with any quote, backslash or $ percent-encoded",
        "web.yaml": f"basic_auth_users: {{{BUILT_IN_USER}: HASH}}, with the bcrypt hash of the store's password",
    },
)
