"""cert-manager, which issues the certificates of the other parts' webhooks."""

from collections.abc import Iterator
from dataclasses import replace

from airm_connect.charts.images import Mirror
from airm_connect.charts.sources import Chart
from airm_connect.cluster.rights import to
from airm_connect.cluster.signature import DryRunSample, Signature, in_group
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import Site
from airm_connect.errors import Problem
from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json, manifest, merge, name_of, present
from airm_connect.parts.kit import destinations, flows, image_mirror, proxy
from airm_connect.parts.kit.context import InstallContext, PreflightContext
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.install import Install, Phase, namespace_of, own_objects
from airm_connect.parts.kit.part import Checks, Part, Removal, Verification
from airm_connect.parts.kit.spec import Pods

_DRY_RUN_NAME = "airm-connect-check"
_CERTIFICATE = {"secretName": _DRY_RUN_NAME, "dnsNames": ["example.com"], "issuerRef": {"name": _DRY_RUN_NAME}}
_NEEDED_BY = "the self-signed Certificates of KMM, KServe and the agent"
# The controllers that a self-signed Certificate passes through.
_ISSUING = (
    "issuers",
    "certificaterequests-issuer-selfsigned",
    *(f"certificates-{step}" for step in ("trigger", "key-manager", "request-manager", "issuing", "readiness")),
)
_WEBHOOK = Signature("cert-manager-webhook", ())
_INJECTOR = Signature(
    r"[\w-]*cainjector[\w-]*",
    (),
    label="cainjector",
    lease="cert-manager-cainjector-leader-election",
    scope_key="namespace",
)
# The cainjector's switches that our webhooks need, each with its key in the config file.
_INJECTING = {
    "enable-certificates-data-source": "enableDataSourceConfig.certificates",
    "enable-mutatingwebhookconfigurations-injectable": "enableInjectableConfig.mutatingWebhookConfigurations",
    "enable-validatingwebhookconfigurations-injectable": "enableInjectableConfig.validatingWebhookConfigurations",
}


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
    ports = (80, 443, destinations.VAULT_PORT, *context.facts.issuer_ports)
    return Install(
        PART,
        settings,
        {"crds": {"enabled": True, "keep": True}} | values,
        own_objects(Phase.BEFORE, trust.objects),
        flows=(Flow("out", "Issuers and DNS providers, and any port in an Issuer's URLs", ports, proxied=True),),
        # The chart's install hook makes the same check, but from a pod that has to start first.
        hooks=("upgrade",),
        admits=manifest("cert-manager.io/v1", "Certificate", _DRY_RUN_NAME, namespace, spec=_CERTIFICATE),
    )


def _observe(context: PreflightContext) -> Json:
    issuers = in_group("cert-manager.io", "issuers clusterissuers")
    return {"issuer_ports": destinations.ports_in(context, PART.key, issuers, context.facts.issuer_ports)}


def _fitness(view: View, _config: StackConfig | None) -> Iterator[Finding]:
    for controller in view.reconcilers(PART.signature)[:1]:
        listed = view.arguments(PART.signature, controller).get("controllers", "controllers")
        if off := [name for name in _ISSUING if not _runs(name, listed.values)]:
            cause = f"{name_of(controller)} runs without {', '.join(off)} ({listed.source})"
            yield fault("switched-off", f"{cause}, which {_NEEDED_BY} need")
        elif not _runs("certificaterequests-approver", listed.values):
            yield from _approval(view, controller, f"approves nothing by itself ({listed.source})")
        elif (signers := _signers(view, controller)) and "issuers.cert-manager.io/*" not in signers:
            yield from _approval(view, controller, f"may approve only {', '.join(sorted(signers))}")
        yield from _injection(view)


def _runs(controller: str, listed: tuple[str, ...]) -> bool:
    """Read `--controllers` as cert-manager does: a list of nothing but exclusions starts from all."""
    included = [name for name in listed if not name.startswith("-")] or ["*"]
    return f"-{controller}" not in listed and ("*" in included or controller in included)


def _signers(view: View, deployment: Json) -> set[str]:
    """Name the issuers for which a Deployment's account may approve requests."""
    rules = [grant.rule for grant in view.grants(deployment) if grant.allows("approve", "signers.cert-manager.io")]
    return {name for rule in rules for name in rule.get("resourceNames") or ["issuers.cert-manager.io/*"]}


def _approval(view: View, controller: Json, cause: str) -> Iterator[Finding]:
    # Once the agent is there, its Certificate shows whether the site's approver has a policy for ours.
    if not (view.agents() and view.controllers(Signature("cert-manager-approver-policy", ()))):
        yield fault("approval", f"{name_of(controller)} {cause}, so {_NEEDED_BY} need an approver's policy")


def _injection(view: View) -> Iterator[Finding]:
    injectors = view.controllers(_INJECTOR)
    consequence = "so the API server is not given the CAs of the webhooks of KMM, KServe and the agent"
    # Where the webhook goes by a name that we do not know, so may the cainjector.
    if not injectors and view.controllers(_WEBHOOK):
        yield fault("switched-off", f"no cainjector runs (cainjector.enabled), {consequence}")
    for injector in injectors[:1]:
        if limit := view.limit(_INJECTOR, injector):
            yield fault("scoped", f"{name_of(injector)} {limit}")
        for flag, key in _INJECTING.items():
            if (switch := view.arguments(_INJECTOR, injector).get(flag, key)).is_off:
                yield fault("switched-off", f"{name_of(injector)} has {switch.source}, {consequence}")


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
        sample=DryRunSample("cert-manager.io", "certificates", "Certificate", _CERTIFICATE),
        scope_key="namespace",
    ),
    pods=Pods(
        flows=(flows.webhook(10250, "https"), destinations.CLOUD_IDENTITY),
        doubled=("*",),
        out_of_reach="the Secrets and ACME solver pods that cert-manager makes",
        placing_values={},  # The chart selects Linux by itself.
    ),
    without_hooks="What needs its webhook comes in a later step, which waits for it.",
    install=_install,
    observe=_observe,
    mirrored=_with_pull_secret,
    checks=Checks(
        config=_duplicate_variables, fitness=_fitness, rights_for_up=to("create", "cert-manager.io", "certificates")
    ),
    verification=Verification(calling_out=lambda view: view.controllers(PART.signature)[:1]),
    removal=Removal(consequence="would stop renewing"),
)
