"""cert-manager, which issues the certificates of the other parts' webhooks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from airm_connect.charts.images import Mirror
from airm_connect.charts.sources import Chart
from airm_connect.cluster.rights import Right, to
from airm_connect.cluster.signature import Signature, in_group
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import PartSettings, Site
from airm_connect.errors import ConfigError, Problem
from airm_connect.kube.manifests import Json, manifest, merge, present
from airm_connect.parts.kit import flows, image_mirror, proxy
from airm_connect.parts.kit.context import InstallContext
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.install import Install, namespace_of
from airm_connect.parts.kit.part import Part

_CHECK = "airm-connect-check"


class CertManager(Part):
    def config_problems(self, config: StackConfig) -> Iterable[Problem]:
        return self._duplicate_variables(config.components.of(self), config)

    def _duplicate_variables(self, settings: PartSettings, site: Site) -> Iterator[Problem]:
        """Refuse the chart's own proxy values beside ours: Helm cannot upgrade a pod that has a variable twice."""
        ours = proxy.environment(site) if settings.mode != "external" else {}
        for variable, key in proxy.KEYS.items():
            if variable in ours and settings.values.get(variable.lower()):
                message = f"would set {variable} a second time, beside the stack's proxy. Move it to {key}"
                yield Problem(f"components.{self.key}.values.{variable.lower()}", message)

    def install(self, context: InstallContext) -> Install:
        return self.build(context.settings(self), context.config)

    def build(self, settings: PartSettings, site: Site) -> Install:
        if problems := list(self._duplicate_variables(settings, site)):
            raise ConfigError(problems)
        keys = ("volumes", "volumeMounts")
        values, trust = proxy.controller_values(site, self.name, namespace_of(self, settings), keys)
        spec = {"secretName": _CHECK, "dnsNames": ["example.com"], "issuerRef": {"name": _CHECK}}
        return Install(
            self,
            settings,
            {"crds": {"enabled": True, "keep": True}} | values,
            before=trust.objects,
            # The chart's install hook makes the same check, but from a pod that has to start first.
            hooks=("upgrade",),
            admits=manifest("cert-manager.io/v1", "Certificate", _CHECK, namespace_of(self, settings), spec=spec),
        )

    def mirrored(self, install: Install, mirror: Mirror, site: Site) -> Install:
        values = present(**{"global": image_mirror.pull_secrets_value(mirror)})
        return replace(install, our_values=merge(install.our_values, values))

    def rights(self, purpose: str) -> set[Right]:
        return to("create", "cert-manager.io", "certificates") if purpose == "up" else set()

    def calls_out(self, view: View) -> Iterable[Json]:
        return view.controllers(self.signature)[:1]


PART = CertManager(
    key="certManager",
    name="cert-manager",
    title="cert-manager",
    versions=("v1.18.2",),
    namespace="cert-manager",
    controller=Chart("oci://quay.io/jetstack/charts", "cert-manager"),
    reserved={"crds.keep": "uninstalling would delete users' objects with the CRDs"},
    signature=Signature(
        "cert-manager-controller",
        ("cert-manager.io/v1/certificates", "cert-manager.io/v1/issuers"),
        ("acme.cert-manager.io",),
        companions="cert-manager-(webhook|cainjector)|cainjector",
        crd_switch="crds.enabled",
        crds=(
            *in_group("cert-manager.io", "certificaterequests certificates clusterissuers issuers"),
            *in_group("acme.cert-manager.io", "challenges orders"),
        ),
        label="cert-manager",
        reconciles=in_group("cert-manager.io", "certificates issuers"),
        lease="cert-manager-controller",
        webhooks=r"webhook\.cert-manager\.io",
    ),
    without_it="would stop renewing",
    flows=(flows.webhook(10250, "https"), Flow("out", "ACME servers and DNS providers", (80, 443), proxied=True)),
    doubles=("*",),
    without_hooks="What needs its webhook comes in a later step, which waits for it.",
    makes="the Secrets and ACME solver pods that cert-manager makes",
)
