"""Kaiwo, which runs AIRM's jobs and turns its quotas into Kueue's queues."""

from collections.abc import Iterable, Iterator

from airm_connect.charts.images import Mirror
from airm_connect.charts.sources import Chart
from airm_connect.cluster.signature import Signature, in_group
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import Site
from airm_connect.config.stores import PROMETHEUS_PORT
from airm_connect.errors import Problem
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import Finding
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json, label_of
from airm_connect.parts.kaiwo import gpu_labels, preemption, queues, scheduler
from airm_connect.parts.kit import idle, image_mirror
from airm_connect.parts.kit.checks import Input, PreflightCheck, new_parts
from airm_connect.parts.kit.context import InstallContext, PreflightContext
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.install import Install, Phase
from airm_connect.parts.kit.part import Checks, Part, Removal, Verification, stranded, usual_deployments
from airm_connect.parts.kit.spec import Need, Pods
from airm_connect.parts.kit.verify_context import VerifyContext

_MADE_BY_KAIWO = {"KaiwoConfig kaiwo", "KaiwoQueueConfig kaiwo"}


def _version_problems(config: StackConfig) -> Iterator[Problem]:
    if config.metrics.idle_preemption and versions.older(config.components.of(PART).version, "0.2.1"):
        yield Problem("metrics.idlePreemption", "needs Kaiwo v0.2.1. Set components.kaiwo.version to that")


def _install(context: InstallContext) -> Install:
    settings = context.settings(PART)
    metrics = context.config.metrics
    values: Json = {"scheduler": {"enabled": True}}
    if metrics.idle_preemption:
        values["gpuPreemption"] = {"enabled": True, "metricsEndpoint": idle.url(metrics)}
        source = (metrics.namespace, {"app.kubernetes.io/name": idle.SOURCE})
        flow = Flow("out", "Its source of GPU use, with `metrics.idlePreemption`", (PROMETHEUS_PORT,), selects=source)
        return Install(PART, settings, values, flows=(flow,))
    if "gpuPreemption" not in settings.values:  # By default it polls a store that only AIRM's own cluster has.
        values["gpuPreemption"] = {"enabled": False}
    return Install(PART, settings, values, optional_values=("gpuPreemption.enabled",))


def _with_pull_secret(install: Install, mirror: Mirror, site: Site) -> Install:
    """Add a pull secret for the scheduler, which runs in kube-system."""
    secrets = image_mirror.pull_secrets(site, mirror, "kube-system") if install.namespace != "kube-system" else []
    return install.adding(Phase.BEFORE, secrets)


def _preflight(context: PreflightContext) -> Iterator[Finding | Harm]:
    view = context.view
    controllers = view.controllers(PART.signature)
    is_ours = context.decision(PART.key).ours
    if not (controllers or is_ours):
        return
    if context.config.metrics.idle_preemption and not is_ours:
        yield from preemption.reused_findings(controllers[0], idle.url(context.config.metrics))
    # An agent that is installed again has replaced the list with AIRM's before.
    connected = "agent" in view.marked and view.marked["agent"].settled
    yield from queues.findings(
        view,
        starts_kaiwo=context.starts(PART.key, controllers),
        connects_agent=context.starts("agent", view.agents()) and not connected,
    )


def _dependants(_view: View, objects: list[Json]) -> Iterable[Loss]:
    return stranded(PART, [obj for obj in objects if label_of(obj) not in _MADE_BY_KAIWO])


def _verify(context: VerifyContext) -> Iterator[Finding]:
    if context.view.controllers(PART.signature):
        yield from scheduler.check(context)
        yield from queues.check(context)
        yield from gpu_labels.check(context)


PART: Part = Part(
    key="kaiwo",
    name="kaiwo",
    title="Kaiwo",
    versions=("v0.2.1",),
    namespace="kaiwo-system",
    controller=Chart("oci://ghcr.io/silogen", "kaiwo-operator-chart"),
    crds=Chart("oci://ghcr.io/silogen", "kaiwo-crds-chart"),
    # Kaiwo marks its queues as failed if Kueue's webhook does not answer, and v0.2.0 never tries again.
    needs=(Need("kueue"), Need("kuberay", "crds"), Need("appwrapper", "crds")),
    reserved={"scheduler.enabled": "the agent sends every project pod to Kaiwo's scheduler"},
    signature=Signature(
        "kaiwo-operator",
        tuple(f"kaiwo.silogen.ai/v1alpha1/kaiwo{kind}" for kind in ("jobs", "services", "queueconfigs")),
        ("config.kaiwo.silogen.ai",),
        crds=(
            *in_group("kaiwo.silogen.ai", "gpuworkloads kaiwojobs kaiwoqueueconfigs kaiwoservices"),
            "kaiwoconfigs.config.kaiwo.silogen.ai",
        ),
        label="kaiwo",
        reconciles=in_group("kaiwo.silogen.ai", "kaiwojobs kaiwoqueueconfigs"),
        lease="83fc2279.silogen.ai",
    ),
    pods=Pods(
        also_run_in=("kube-system",), doubled=("*-controller-manager", scheduler.NAME), out_of_reach="Kaiwo's queues"
    ),
    install=_install,
    mirrored=_with_pull_secret,
    checks=Checks(
        config=_version_problems,
        preflight=[
            PreflightCheck("which queues Kaiwo would delete", Input.CLUSTER, _preflight, new_parts("kaiwo", "agent"))
        ],
    ),
    verification=Verification(
        rows={"kaiwo": [_verify, lambda context: preemption.check(context, PART.signature)]},
        deployments=lambda view: usual_deployments(PART, view) + scheduler.deployments(view),
    ),
    removal=Removal(
        consequence="would lose their controller, and new pods their scheduler",
        work_at_risk=scheduler.work_at_risk,
        dependants=_dependants,
    ),
)
