"""External Secrets Operator (ESO), through which AIRM hands secrets to projects."""

from collections.abc import Iterator

from airm_connect.charts import platforms
from airm_connect.charts.overlay import KEEP
from airm_connect.charts.sources import Chart
from airm_connect.cluster.signature import DryRunSample, Signature, in_group
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import Finding
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json, dig, merge, name_of
from airm_connect.parts.kit import destinations, flows, proxy
from airm_connect.parts.kit.context import InstallContext, PreflightContext
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.install import Install, Phase, namespace_of, own_objects
from airm_connect.parts.kit.part import Checks, Part, Removal, Verification
from airm_connect.parts.kit.spec import Pods

GROUP = "external-secrets.io"
APIS = (f"{GROUP}/v1", f"{GROUP}/v1beta1")


def api_version(operator_version: str) -> str:
    v1, v1beta1 = APIS
    return v1beta1 if versions.older(operator_version, "0.16.2") else v1


def _install(context: InstallContext) -> Install:
    settings = context.settings(PART)
    store = context.config.secret_store
    # The charts name oci.external-secrets.io, which the project has retired.
    image = {"image": {"repository": "ghcr.io/external-secrets/external-secrets"}}
    values: Json = {"crds": {"annotations": KEEP}}
    if not (context.facts.secrets_chart_registry and context.unplaced(PART)):  # Ours would restart an adopted ESO.
        values |= {**image, "webhook": image, "certController": image}
    volume_keys = ("extraVolumes", "extraVolumeMounts")
    proxied, trust = proxy.controller_values(context.config, PART.name, namespace_of(PART, settings), volume_keys)
    vault_port = flows.port_of(store.vault.server) if store and store.vault else ()
    ports = (80, 443, destinations.VAULT_PORT, *vault_port, *context.facts.store_ports)
    stores = Flow(
        "out", "Secret managers, and any port in a store's URLs", ports, proxied=True, key="secretStore.vault.server"
    )
    return Install(PART, settings, values | proxied, own_objects(Phase.BEFORE, trust.objects), flows=(stores,))


def _observe(context: PreflightContext) -> Json:
    served = (api for api in APIS if context.view.serves(f"{api}/externalsecrets"))
    if not context.decision(PART.key).ours:
        return {"secrets_api": next(served, "")}
    stores = in_group(GROUP, "secretstores clustersecretstores")
    ports = destinations.ports_in(context, PART.key, stores, context.facts.store_ports)
    return {"secrets_api": "", "secrets_chart_registry": _has_chart_registry(context), "store_ports": ports}


def _has_chart_registry(context: PreflightContext) -> bool:
    """Tell whether the release was adopted with the chart's own images, and the run gives no reason to change them."""
    decision, settings = context.decision(PART.key), context.settings(PART)
    release = context.view.helm.get(PART.release_at(decision))
    may_be_adopted = settings.adopt or context.facts.secrets_chart_registry or not context.previous.parts
    if not (release and may_be_adopted and context.view.installed(release).version == decision.version):
        return False
    values = merge(context.view.installed(release).values, settings.values)
    return not any(dig(values, *block, "image", "repository") for block in ((), ("webhook",), ("certController",)))


def _fitness(view: View, config: StackConfig | None) -> Iterator[Finding]:
    controllers = view.reconcilers(PART.signature)
    if not controllers:
        return
    name = name_of(controllers[0])
    every = [view.arguments(PART.signature, controller) for controller in controllers]
    store = config.secret_store if config else None
    our_kind = store and (store.existing.kind if store.existing else "SecretStore")
    for kind, flag in (("ClusterSecretStore", "cluster-store"), ("SecretStore", "secret-store")):
        switches = [arguments.get(f"enable-{flag}-reconciler") for arguments in every]
        if all(switch.is_off for switch in switches):
            code = "switched-off" if kind == our_kind else "stores-off"
            yield fault(code, f"{name} ignores every {kind} ({switches[0].source})")


def ignores(view: View, store: Json) -> bool:
    """Tell whether a store names a class that no controller has. Every controller serves a store that names none."""
    wanted = dig(store, "spec", "controller")
    every = [view.arguments(PART.signature, controller) for controller in view.reconcilers(PART.signature)]
    classes = {(arguments.get("controller-class").values or ("default",))[-1] for arguments in every}
    return bool(wanted and classes and wanted not in classes)


PART: Part = Part(
    key="externalSecrets",
    name="external-secrets",
    title="External Secrets Operator",
    versions=("0.15.1", "0.19.2"),
    namespace="external-secrets",
    controller=Chart("https://charts.external-secrets.io", "external-secrets"),
    signature=Signature(
        "external-secrets",
        ("external-secrets.io/*/externalsecrets",),
        ("generators.external-secrets.io",),
        crd_switch="installCRDs",
        crds=(
            *in_group("external-secrets.io", "externalsecrets pushsecrets secretstores"),
            *in_group("external-secrets.io", "clusterexternalsecrets clusterpushsecrets clustersecretstores"),
            "*.generators.external-secrets.io",  # Nearly every version adds one.
        ),
        label="external-secrets",
        reconciles=in_group("external-secrets.io", "externalsecrets secretstores"),
        lease="external-secrets-controller",
        webhooks=r"validate\.\w+\.external-secrets\.io",
        sample=DryRunSample(
            GROUP, "externalsecrets", "ExternalSecret", {"secretStoreRef": {"name": "none"}, "target": {}}
        ),
        helpers=("webhook", "certcontroller"),
    ),
    pods=Pods(
        flows=(flows.webhook(10250, "webhook"), destinations.CLOUD_IDENTITY),
        doubled=("*external-secrets", "*-webhook"),  # The chart gives its cert-controller no leader election.
        values_when_doubled={"leaderElect": True},
        placing_values={"global": platforms.fields_for("external-secrets")},
    ),
    install=_install,
    observe=_observe,
    checks=Checks(fitness=_fitness),
    verification=Verification(
        required=lambda config: bool(config and config.secret_store),
        calling_out=lambda view: view.controllers(PART.signature)[:1],
    ),
    removal=Removal(consequence="would stop syncing"),
)
