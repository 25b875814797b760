"""The forwarder, from the exporters to the store. `pipeline` says what to scrape and where to send it."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from urllib.parse import urlsplit

from pydantic import SecretStr

from airm_connect import airm
from airm_connect.cluster.rights import Right as Right
from airm_connect.cluster.rights import to
from airm_connect.cluster.view import View as View
from airm_connect.config.fields import Address
from airm_connect.config.metrics import Metrics
from airm_connect.config.metrics import MetricsSecrets as MetricsSecrets
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import PartSettings, Site
from airm_connect.config.stores import BUILT_IN_USER, PROMETHEUS_PORT, without_query
from airm_connect.errors import ConfigError as ConfigError
from airm_connect.errors import Problem as Problem
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json, map_secrets, secrets_in
from airm_connect.kube.manifests import label_of as label_of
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
from airm_connect.parts.kit.context import InstallContext, PreflightContext, RemovalContext
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.install import Handling as Handling
from airm_connect.parts.kit.install import Install, LateSecret, PartNamespace, Phase, own_objects
from airm_connect.parts.kit.install import OwnObject as OwnObject
from airm_connect.parts.kit.part import Adoption as Adoption
from airm_connect.parts.kit.part import Checks, Part, Removal, Verification
from airm_connect.parts.kit.part import stranded as stranded
from airm_connect.parts.kit.part import usual_deployments as usual_deployments
from airm_connect.parts.kit.spec import Pods as Pods
from airm_connect.parts.kit.spec import Unsupported as Unsupported
from airm_connect.parts.kit.subject import VerifyCheck as VerifyCheck
from airm_connect.parts.kit.subject import VerifyContext

_PROGRAMS: dict[str, Callable[[Pipeline], Sequence[Program]]] = {
    "prometheus-agent": prometheus.programs,
    "opentelemetry": opentelemetry.programs,
    "alloy": alloy.programs,
    "vector": vector.programs,
}
_WORKLOADS = ("Deployment", "DaemonSet", "StatefulSet")


def _install(context: InstallContext) -> Install:
    config, metrics, exporters = context.config, context.config.metrics, Exporters(*gpu_operator.exporters(context))

    def given(password: SecretStr | None) -> list[Json]:
        secrets = config.model_copy(update={"metrics_password": password})
        return _objects(Pipeline(metrics, secrets, exporters, config.cluster_name), config)

    generates = metrics.store == "built-in" and not config.metrics_password
    objects = _with_generated_password(given) if generates else given(config.metrics_password)
    objects = [ownership.signed(obj, context.facts.lone_stack) for obj in objects]
    workloads = [obj for obj in objects if obj["kind"] in _WORKLOADS]
    support = [obj for obj in objects if obj["kind"] not in _WORKLOADS]
    # Its role lives beside the exporter, and need not wait for the GPU Operator.
    homes = [PartNamespace("exporter", exporters.namespace, "privileged")]
    if metrics.needs_namespace:
        homes.append(PartNamespace("metrics", metrics.namespace, "restricted"))
    return Install(
        PART,
        PartSettings(mode="auto" if objects else "external", namespace=metrics.namespace),
        own=own_objects(Phase.BEFORE, support) + own_objects(Phase.AFTER, workloads),
        own_homes=tuple(homes),
        password="metrics-store" if generates else "",
        flows=tuple(_flows(metrics, exporters)),
    )


def _outputs(config: StackConfig) -> Json:
    notes = [
        "AIRM reads one store for all its clusters, and its own API's metrics (port 9009) must reach that store too."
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
        notes.append(f"From another cluster, use the {config.metrics.built_in.service_type} address of that Service.")
    if config.metrics_query_url:
        notes.append("Use the URL in the stack's secret metricsQueryUrl. The one shown here lacks its credential.")
    query_url = (
        without_query(config.metrics.prometheus_url or "")
        or "the query URL of the store that holds this cluster's metrics"
    )
    selector = f'{{kube_cluster_name="{config.cluster_name}"}}'
    return {"forAirmAdministrator": {"metricsSelector": selector, "prometheusUrl": query_url, "notes": notes}}


def _overwrites(context: PreflightContext) -> Results:
    install = context.install_of(PART)
    return ownership.overwrites(context, install) if install else ()


def _leaving(context: PreflightContext, kind: str) -> Iterable[Json]:
    return losses.leaving(context) if kind == "StatefulSet" else ()


def _store_losses(context: RemovalContext) -> Results:
    stores = losses.running_stores(context.view)
    return losses.store_goes(live for live in stores if ownership.is_ours(live, context.lone_stack, context.view))


def _other_scrapers(context: PreflightContext) -> Iterable[Finding]:
    exporters = Exporters(*gpu_operator.exporters(context))
    return scrapers.findings(context.config.metrics, exporters, context.view)


def _destinations(config: StackConfig) -> Iterable[Address]:
    """The built-in store is not there yet."""
    address = config.metrics.store != "built-in" and _store_address(config)
    return [address] if address else []


def _objects(pipeline: Pipeline, site: Site) -> list[Json]:
    """The forwarder's, and the built-in store's."""
    metrics = pipeline.metrics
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

    def deferred(_: SecretStr) -> LateSecret:
        position = next(positions)
        return LateSecret(lambda password: secrets(password)[position].get_secret_value())

    objects: list[Json] = map_secrets(build(SecretStr("unknown")), deferred)
    return objects


def _store_address(config: StackConfig | None) -> Address | None:
    """Where the forwarder connects: the store, unless a proxy may stand between."""
    url = urlsplit(config.metrics.write_url or "") if config else None
    if not (config and url and url.hostname) or (config.has_proxy and not url.hostname.endswith(".svc")):
        return None
    return Address(url.hostname, url.port or (443 if url.scheme == "https" else 80))


def _probe(subject: VerifyContext) -> Iterable[Finding]:
    return probes.probe_from(subject, PART, _store_address(subject.config))


PART: Part = Part(
    key="forwarder",
    name=workload.NAME,
    title="Metrics forwarding",
    component="MetricsForwarding",
    row_name="forwarding",
    secret_keys={
        "password": "the store's password",
        "token": "the store's bearer token",
        "key": "the client certificate's key, as PEM",
        "url": "the whole remote-write URL, with any quote, backslash or $ percent-encoded",
        "web.yaml": f"basic_auth_users: {{{BUILT_IN_USER}: HASH}}, with the bcrypt hash of the store's password",
    },
    install=_install,
    outputs=_outputs,
    alerts=lambda config: alerts.rules(config.cluster_name, config.metrics),
    checks=Checks(
        config=lambda config: rules.problems(config.metrics, config),
        config_warnings=lambda config: rules.warnings(config.metrics, config),
        preflight=[
            PreflightCheck("who else scrapes the exporter", Input.CONFIG | Input.CLUSTER, _other_scrapers),
            PreflightCheck("what the metrics settings expose", Input.CONFIG, exposure.findings),
            PreflightCheck("whether another stack forwards metrics", Input.CONFIG | Input.CLUSTER, _overwrites),
            PreflightCheck("what the built-in store would lose", Input.CLUSTER, losses.findings, losses.concerns),
        ],
        destinations=_destinations,
        rights=(
            to("list", "monitoring.coreos.com", "podmonitors servicemonitors")
            | to("list", "opentelemetry.io", "opentelemetrycollectors")
            | to("get", "apps", "statefulsets")
            | to("get", "", "persistentvolumeclaims")
        ),
    ),
    verification=Verification(
        rows={"forwarding": [store.forwarder, store.samples, _probe], "store": [store.answers]},
        deployments=store.deployments,
    ),
    removal=Removal(losses=_store_losses, leaving=_leaving),
)
