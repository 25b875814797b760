"""AIM Engine, which serves AMD's inference microservices (AIMs) through KServe."""

from collections.abc import Iterator

from airm_connect.charts.sources import Chart
from airm_connect.cluster import evidence
from airm_connect.cluster.signature import Signature, in_group
from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json, dig
from airm_connect.parts.aim_engine import detector, models, values
from airm_connect.parts.kit import flows
from airm_connect.parts.kit.checks import Input, PreflightCheck
from airm_connect.parts.kit.context import InstallContext, PreflightContext
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.install import Install, Phase, own_objects
from airm_connect.parts.kit.part import Checks, Part, Verification
from airm_connect.parts.kit.spec import Need, Pods, Unsupported


def _install(context: InstallContext) -> Install:
    config = context.config
    settings = context.settings(PART)
    # The stack's values may have the chart make a runtime config.
    is_configured = context.facts.their_runtime_config or dig(settings.values, "clusterRuntimeConfig", "enable")
    # Our runtime config is never deleted: by the time that it leaves the plan, its name may be someone else's.
    own = own_objects(Phase.KEPT, [] if is_configured else [values.runtime_config(config.inference, config)])
    if context.decision(PART.key).reused:
        return Install(PART, settings, own=own, objects_only=bool(own), own_homes=())
    ports = (443, *flows.port_of(config.image_mirror))
    return Install(
        PART,
        settings,
        values.of(config, config.gpu, PART.name),
        own,
        optional_values=values.OPTIONAL,
        pod_security="privileged",  # The detector needs the host.
        post_render=True,
        our_patches=tuple(detector.patches(config.gpu, PART.version(settings.version), settings.values)),
        flows=(Flow("out", "Registries of model images", ports, proxied=True, key="imageMirror"),),
    )


def _observe(context: PreflightContext) -> Json:
    return {"their_runtime_config": _their_runtime_config(context) is not None}


def _preflight(context: PreflightContext) -> Iterator[Finding]:
    decision = context.decision(PART.key)
    if decision.ours:
        yield from models.kubernetes_version(context.view, decision.version)
    if decision.ours or decision.reused:
        theirs = _their_runtime_config(context) if context.facts.their_runtime_config else None
        yield from models.findings(context.config, context.view, theirs)


def _their_runtime_config(context: PreflightContext) -> Json | None:
    decision = context.decision(PART.key)
    our_release = PART.release_at(decision) if decision.ours else None
    return models.their_runtime_config(context.view, our_release)


def _calling_out(view: View) -> list[Json]:
    controllers = view.controllers(PART.signature)
    # A chart before 0.2.5 passes no variable on to its controller.
    if not controllers or versions.older(evidence.version_of(PART.signature, controllers[0]), "0.2.5"):
        return []
    return controllers[:1]


_REGISTRY = "oci://registry-1.docker.io/amdenterpriseai"

PART: Part = Part(
    key="aimEngine",
    name="aim-engine",
    title="AIM Engine",
    versions=("0.2.5",),
    unseen=("0.2.7",),
    unsupported=Unsupported(
        "no longer serves AIMService v1alpha1, which every known agent watches. Use 0.2.7 or earlier", since="0.2.8"
    ),
    namespace="aim-system",
    controller=Chart(_REGISTRY, "aim-engine-chart"),
    crds=Chart(_REGISTRY, "aim-engine-crds-chart"),
    needs=(Need("kserve", "crds"), Need("gatewayApi", "crds")),
    signature=Signature(
        "aim-engine",
        ("aim.eai.amd.com/v1alpha1/aimservices",),
        crds=in_group(
            "aim.eai.amd.com",
            "aimartifacts aimclustermodels aimclustermodelsources aimclusterprofiles aimclusterprofilesets "
            "aimclusterruntimeconfigs aimclusterservicetemplates aimmodels aimprofilecaches aimprofiles "
            "aimprofilesets aimruntimeconfigs aimservices aimservicetemplates aimtemplatecaches",
        ),
        label="aim-engine",
        reconciles=in_group("aim.eai.amd.com", "aimservices aimmodels"),
        lease="3be10d2f.eai.amd.com",
    ),
    pods=Pods(doubled=("*-controller-manager",), out_of_reach="AIM Engine's discovery Jobs and model servers"),
    install=_install,
    observe=_observe,
    checks=Checks(preflight=[PreflightCheck("what models need", Input.CONFIG | Input.CLUSTER, _preflight)]),
    verification=Verification(calling_out=_calling_out),
)
