"""cert-manager, which issues the certificates of the other parts' webhooks."""

from collections.abc import Iterable
from dataclasses import replace

from airm_connect.charts.images import Mirror
from airm_connect.charts.sources import Chart
from airm_connect.config.settings import PartSettings, Site
from airm_connect.kube.manifests import Json, merge, present
from airm_connect.kube.signature import Signature, in_group
from airm_connect.kube.view import View
from airm_connect.parts.kit import image_mirror, proxy
from airm_connect.parts.kit.context import Context
from airm_connect.parts.kit.install import Install, namespace_of
from airm_connect.parts.kit.part import Part


class CertManager(Part):
    def install(self, context: Context) -> Install:
        return self.build(context.settings(self), context.config)

    def build(self, settings: PartSettings, site: Site) -> Install:
        keys = ("volumes", "volumeMounts")
        values, trust = proxy.controller_values(site, self.name, namespace_of(self, settings), keys)
        return Install(self, settings, {"crds": {"enabled": True, "keep": True}} | values, before=trust.objects)

    def mirrored(self, install: Install, mirror: Mirror, site: Site) -> Install:
        hook = image_mirror.image_value(mirror, "quay.io/jetstack/cert-manager-startupapicheck")
        values = present(startupapicheck=hook, **{"global": image_mirror.pull_secrets_value(mirror)})
        return replace(install, our_values=merge(install.our_values, values))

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
)
