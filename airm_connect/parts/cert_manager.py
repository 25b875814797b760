"""cert-manager, which issues the certificates of the other parts' webhooks."""

from collections.abc import Iterator
from dataclasses import replace

from airm_connect.charts.images import Mirror
from airm_connect.charts.sources import Chart
from airm_connect.cluster.rights import to
from airm_connect.cluster.signature import Signature, in_group
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import Site
from airm_connect.errors import Problem
from airm_connect.kube.manifests import manifest, merge, present
from airm_connect.parts.kit import flows, image_mirror, proxy
from airm_connect.parts.kit.context import InstallContext
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.install import Install, Phase, namespace_of, own_objects
from airm_connect.parts.kit.part import Checks, Part, Removal, Verification
from airm_connect.parts.kit.spec import Pods

_DRY_RUN_NAME = "airm-connect-check"


def _duplicate_variables(config: StackConfig) -> Iterator[Problem]:
    """Refuse the chart's own proxy values beside ours: Helm cannot upgrade a pod that has a variable twice."""
    settings = config.components.of(PART)
    ours = proxy.environment(config) if settings.mode != "external" else {}
    for variable, key in proxy.KEYS.items():
        if variable in ours and settings.values.get(variable.lower()):
            message = f"would set {variable} a second time, beside the stack's proxy. Move it to {key}"
            yield Problem(f"components.{PART.key}.values.{variable.lower()}", message)


def _install(context: InstallContext) -> Install:
    settings = context.settings(PART)
    namespace = namespace_of(PART, settings)
    volume_keys = ("volumes", "volumeMounts")
    values, trust = proxy.controller_values(context.config, PART.name, namespace, volume_keys)
    spec = {"secretName": _DRY_RUN_NAME, "dnsNames": ["example.com"], "issuerRef": {"name": _DRY_RUN_NAME}}
    return Install(
        PART,
        settings,
        {"crds": {"enabled": True, "keep": True}} | values,
        own_objects(Phase.BEFORE, trust.objects),
        # The chart's install hook makes the same check, but from a pod that has to start first.
        hooks=("upgrade",),
        admits=manifest("cert-manager.io/v1", "Certificate", _DRY_RUN_NAME, namespace, spec=spec),
    )


def _with_pull_secret(install: Install, mirror: Mirror, _site: Site) -> Install:
    values = present(**{"global": image_mirror.pull_secrets_value(mirror)})
    return replace(install, our_values=merge(install.our_values, values))


PART: Part = Part(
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
    pods=Pods(
        flows=(flows.webhook(10250, "https"), Flow("out", "ACME servers and DNS providers", (80, 443), proxied=True)),
        doubled=("*",),
        out_of_reach="the Secrets and ACME solver pods that cert-manager makes",
        placing_values={},  # The chart selects Linux by itself.
    ),
    without_hooks="What needs its webhook comes in a later step, which waits for it.",
    install=_install,
    mirrored=_with_pull_secret,
    checks=Checks(config=_duplicate_variables, rights_for_up=to("create", "cert-manager.io", "certificates")),
    verification=Verification(calling_out=lambda view: view.controllers(PART.signature)[:1]),
    removal=Removal(consequence="would stop renewing"),
)
