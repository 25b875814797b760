"""External Secrets Operator (ESO), through which AIRM hands secrets to projects."""

from __future__ import annotations

from collections.abc import Iterable

from airm_connect.charts.postrender import KEEP
from airm_connect.charts.sources import Chart
from airm_connect.cluster.signature import Signature, in_group
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import PartSettings, Site
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit import flows, proxy
from airm_connect.parts.kit.context import InstallContext, PreflightContext
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.install import Install, namespace_of
from airm_connect.parts.kit.part import Part


class ExternalSecrets(Part):
    def install(self, context: InstallContext) -> Install:
        store = context.config.secret_store
        ports = flows.port_of(store.vault.server) if store and store.vault else ()
        return self.build(context.settings(self), context.config, ports)

    def build(self, settings: PartSettings, site: Site, more_ports: tuple[int, ...] = ()) -> Install:
        # The charts name oci.external-secrets.io, which the project has retired.
        image = {"image": {"repository": "ghcr.io/external-secrets/external-secrets"}}
        values = {"crds": {"annotations": KEEP}, **image, "webhook": image, "certController": image}
        keys = ("extraVolumes", "extraVolumeMounts")
        proxied, trust = proxy.controller_values(site, self.name, namespace_of(self, settings), keys)
        # 80 is for a cloud's identity endpoint, and 8200 is Vault's usual port.
        stores = Flow(
            "out", "Secret managers", (80, 443, 8200, *more_ports), proxied=True, key="secretStore.vault.server"
        )
        return Install(self, settings, values | proxied, before=trust.objects, flows=(stores,))

    def observe(self, situation: PreflightContext) -> Json:
        served = (api for api in APIS if situation.view.serves(f"{api}/externalsecrets"))
        return {"secrets_api": "" if situation.decisions[self.key].ours else next(served, "")}

    def required(self, config: StackConfig | None) -> bool:
        return bool(config and config.secret_store)

    def calls_out(self, view: View) -> Iterable[Json]:
        return view.controllers(self.signature)[:1]


GROUP = "external-secrets.io"
APIS = (f"{GROUP}/v1", f"{GROUP}/v1beta1")


def api_version(operator_version: str) -> str:
    return APIS[versions.older(operator_version, "0.16.2")]


PART = ExternalSecrets(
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
    ),
    without_it="would stop syncing",
    flows=(flows.webhook(10250, "webhook"),),
    doubles=("*external-secrets", "*-webhook"),  # The chart gives its cert-controller no leader election.
    when_doubled={"leaderElect": True},
)
