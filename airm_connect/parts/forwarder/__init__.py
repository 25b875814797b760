"""The forwarder, from the exporters to the store. `pipeline` says what to scrape and where to send it."""

from collections.abc import Iterable

from pydantic import SecretStr

from airm_connect.cluster.rights import to
from airm_connect.config.settings import PartSettings
from airm_connect.config.stores import BUILT_IN_USER
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json
from airm_connect.parts import agent, gpu_operator
from airm_connect.parts.forwarder import (
    assembly,
    coverage,
    exposure,
    losses,
    network,
    outputs,
    ownership,
    rules,
    scrapers,
    store,
    workload,
)
from airm_connect.parts.forwarder.pipeline import Exporters, Pipeline
from airm_connect.parts.kit import probes
from airm_connect.parts.kit.checks import Input, PreflightCheck, Results
from airm_connect.parts.kit.context import InstallContext, PreflightContext
from airm_connect.parts.kit.install import Install, PartNamespace, Phase, own_objects
from airm_connect.parts.kit.part import Checks, Part, Removal, Verification
from airm_connect.parts.kit.verify_context import VerifyContext

_WORKLOADS = ("Deployment", "DaemonSet", "StatefulSet")


def _install(context: InstallContext) -> Install:
    config, metrics = context.config, context.config.metrics
    exporters = Exporters(*gpu_operator.exporters(context))
    probe_namespace = agent.probe_namespace(context)

    def build(password: SecretStr | None) -> list[Json]:
        secrets = config.model_copy(update={"metrics_password": password})
        return assembly.objects(Pipeline(metrics, secrets, exporters, config.cluster_name, probe_namespace), config)

    generates = metrics.store == "built-in" and not config.metrics_password
    objects = assembly.with_generated_password(build) if generates else build(config.metrics_password)
    objects = [ownership.signed(obj, context.facts.lone_stack) for obj in objects]
    workloads = [obj for obj in objects if obj["kind"] in _WORKLOADS]
    support = [obj for obj in objects if obj["kind"] not in _WORKLOADS]
    # The forwarder's Role lives beside the exporter, and need not wait for the GPU Operator.
    homes = [PartNamespace("exporter", exporters.namespace, "privileged")]
    if metrics.needs_namespace:
        homes.append(PartNamespace("metrics", metrics.namespace, "restricted"))
    return Install(
        PART,
        PartSettings(mode="auto" if objects else "external", namespace=metrics.namespace),
        own=own_objects(Phase.BEFORE, support) + own_objects(Phase.AFTER, workloads),
        own_homes=tuple(homes),
        password="metrics-store" if generates else "",
        flows=tuple(network.connections(metrics, exporters, probe_namespace)),
    )


def _other_scrapers(context: PreflightContext) -> Iterable[Finding]:
    exporters = Exporters(*gpu_operator.exporters(context))
    return scrapers.findings(context.config.metrics, exporters, context.view)


def _other_stacks(context: PreflightContext) -> Results:
    install = context.install_of(PART)
    return ownership.overwrites(context, install) if install else ()


def _probe_store(context: VerifyContext) -> Iterable[Finding]:
    return probes.probe_from(context, PART, network.store_address(context.config))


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
    outputs=outputs.for_airm_administrator,
    checks=Checks(
        config=lambda config: rules.problems(config.metrics, config),
        config_warnings=lambda config: rules.warnings(config.metrics, config),
        preflight=[
            PreflightCheck("who else scrapes the exporter", Input.CONFIG | Input.CLUSTER, _other_scrapers),
            PreflightCheck("what the metrics settings expose", Input.CONFIG, exposure.findings),
            PreflightCheck("whether another stack forwards metrics", Input.CONFIG | Input.CLUSTER, _other_stacks),
            PreflightCheck("what the built-in store would lose", Input.CLUSTER, losses.findings, losses.concerns),
        ],
        destinations=network.destinations,
        rights=(
            to("list", "monitoring.coreos.com", "podmonitors servicemonitors")
            | to("list", "opentelemetry.io", "opentelemetrycollectors")
            | to("get", "apps", "statefulsets")
            | to("get", "", "persistentvolumeclaims")
        ),
    ),
    verification=Verification(
        rows={"forwarding": [store.forwarder, store.samples, coverage.check, _probe_store], "store": [store.answers]},
        deployments=store.deployments,
    ),
    removal=Removal(losses=losses.on_removal, leaving=losses.leaving),
)
