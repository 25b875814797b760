"""AIM Engine, which serves AMD's inference microservices (AIMs) through KServe."""

from collections.abc import Iterable, Iterator

from airm_connect.charts.sources import Chart
from airm_connect.cluster import evidence
from airm_connect.cluster.signature import Signature, in_group
from airm_connect.cluster.view import View
from airm_connect.config.gpu import Gpu
from airm_connect.config.settings import Inference, PartSettings, Site
from airm_connect.findings.finding import Finding
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json, dig
from airm_connect.parts.aim_engine import models, values
from airm_connect.parts.kit import flows
from airm_connect.parts.kit.checks import Input, PreflightCheck
from airm_connect.parts.kit.context import InstallContext, PreflightContext
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.part import Need, Part


class AimEngine(Part):
    def install(self, context: InstallContext) -> Install:
        config, settings = context.config, context.settings(self)
        # The stack's values may have the chart make a runtime config.
        configured = context.facts.their_runtime_config or dig(settings.values, "clusterRuntimeConfig", "enable")
        reused = context.decisions[self.key].reused
        return self.build(settings, config, config.gpu, None if configured else config.inference, reused=reused)

    def build(
        self, settings: PartSettings, site: Site, gpu: Gpu, inference: Inference | None, *, reused: bool = False
    ) -> Install:
        """With `inference` it gets our runtime config, even if it is `reused`."""
        # Kept: by the time that it leaves the plan, the name may be someone else's.
        kept = (values.runtime_config(inference, site),) if inference else ()
        if reused:
            return Install(self, settings, {}, kept=kept, objects_only=bool(kept), own_homes=())
        return Install(
            self,
            settings,
            values.of(site, gpu, self.name),
            optional_values=values.OPTIONAL,
            kept=kept,
            pod_security="privileged",  # The detector needs the host.
            post_render=True,
            flows=(
                Flow(
                    "out",
                    "Registries of model images",
                    (443, *flows.port_of(site.image_mirror)),
                    proxied=True,
                    key="imageMirror",
                ),
            ),
        )

    def observe(self, situation: PreflightContext) -> Json:
        return {"their_runtime_config": self._their_runtime_config(situation) is not None}

    def preflight_checks(self) -> Iterable[PreflightCheck[PreflightContext]]:
        return [PreflightCheck("what models need", Input.CONFIG | Input.STACK | Input.CLUSTER, self._preflight)]

    def _preflight(self, situation: PreflightContext) -> Iterator[Finding]:
        decision = situation.decisions[self.key]
        if decision.ours:
            yield from models.kubernetes(situation.view, decision.version)
        if decision.ours or decision.reused:
            theirs = self._their_runtime_config(situation) if situation.facts.their_runtime_config else None
            yield from models.findings(situation.config, situation.view, theirs)

    def _their_runtime_config(self, situation: PreflightContext) -> Json | None:
        decision = situation.decisions[self.key]
        return models.their_runtime_config(
            situation.view, f"{decision.namespace}/{self.name}" if decision.ours else None
        )

    def calls_out(self, view: View) -> Iterable[Json]:
        """Earlier charts pass no variable on."""
        controllers = view.controllers(self.signature)[:1]
        return (each for each in controllers if not versions.older(evidence.version_of(self.signature, each), "0.2.5"))


_REGISTRY = "oci://registry-1.docker.io/amdenterpriseai"

PART = AimEngine(
    key="aimEngine",
    name="aim-engine",
    title="AIM Engine",
    versions=("0.2.5",),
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
    doubles=("*-controller-manager",),
    makes="AIM Engine's discovery Jobs and model servers",
)
