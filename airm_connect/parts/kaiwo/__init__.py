"""Kaiwo, which runs AIRM's jobs and turns its quotas into Kueue's queues."""

from collections.abc import Iterable, Iterator

from airm_connect.charts.images import Mirror
from airm_connect.charts.sources import Chart
from airm_connect.cluster.signature import Signature, in_group
from airm_connect.cluster.view import View
from airm_connect.config.metrics import Metrics as Metrics
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import PartSettings as PartSettings
from airm_connect.config.settings import Site
from airm_connect.config.stores import PROMETHEUS_PORT
from airm_connect.errors import Problem
from airm_connect.findings.catalogue import fault
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import Finding
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json, dig, label_of
from airm_connect.parts.kaiwo import preemption, queues
from airm_connect.parts.kit import idle, image_mirror, work
from airm_connect.parts.kit.checks import Input, PreflightCheck, new_parts
from airm_connect.parts.kit.context import InstallContext, PreflightContext, RemovalContext
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.install import Install, Phase
from airm_connect.parts.kit.install import OwnObject as OwnObject
from airm_connect.parts.kit.install import own_objects as own_objects
from airm_connect.parts.kit.part import Adoption as Adoption
from airm_connect.parts.kit.part import Checks, Part, Removal, Verification, stranded, usual_deployments
from airm_connect.parts.kit.spec import Need, Pods
from airm_connect.parts.kit.spec import Unsupported as Unsupported
from airm_connect.parts.kit.subject import VerifyCheck as VerifyCheck
from airm_connect.parts.kit.subject import VerifyContext

_SCHEDULER = "kaiwo-scheduler"
_ITS_OWN = {"KaiwoConfig kaiwo", "KaiwoQueueConfig kaiwo"}


def _config_problems(config: StackConfig) -> Iterator[Problem]:
    if config.metrics.idle_preemption and versions.older(config.components.of(PART).version, "0.2.1"):
        yield Problem("metrics.idlePreemption", "needs Kaiwo v0.2.1. Set components.kaiwo.version to that")


def _install(context: InstallContext) -> Install:
    settings, metrics = context.settings(PART), context.config.metrics
    values: Json = {"scheduler": {"enabled": True}}
    if metrics.idle_preemption:
        values["gpuPreemption"] = {"enabled": True, "metricsEndpoint": idle.url(metrics)}
        source = (metrics.namespace, {"app.kubernetes.io/name": idle.SOURCE})
        flow = Flow("out", "Its source of GPU use, with `metrics.idlePreemption`", (PROMETHEUS_PORT,), selects=source)
        return Install(PART, settings, values, flows=(flow,))
    if "gpuPreemption" not in settings.values:  # By default it polls a store that only AIRM's own cluster has.
        values["gpuPreemption"] = {"enabled": False}
    return Install(PART, settings, values, optional_values=("gpuPreemption.enabled",))


def _mirrored(install: Install, mirror: Mirror, site: Site) -> Install:
    """Add a pull secret for the scheduler, which runs in kube-system."""
    secrets = image_mirror.pull_secrets(site, mirror, "kube-system") if install.namespace != "kube-system" else []
    return install.adding(Phase.BEFORE, secrets)


def _preflight(context: PreflightContext) -> Iterator[Finding | Harm]:
    view = context.view
    controllers = view.controllers(PART.signature)
    if not (controllers or context.decision(PART.key).ours):
        return
    if context.config.metrics.idle_preemption and not context.decision(PART.key).ours:
        yield from preemption.of_someone_elses(controllers[0], idle.url(context.config.metrics))
    # An agent that is installed again has replaced the list with AIRM's before.
    connected = "agent" in view.marked and view.marked["agent"].settled
    yield from queues.findings(
        view,
        starts_kaiwo=context.starts(PART.key, controllers),
        connects_agent=context.starts("agent", view.agents()) and not connected,
    )


def _work_at_risk(context: RemovalContext) -> Iterable[Json]:
    return [pod for pod in work.gpu_pods(context.view) if pod["spec"].get("schedulerName") == _SCHEDULER]


def _dependants(view: View, objects: list[Json]) -> Iterable[Loss]:
    return stranded(PART, [obj for obj in objects if label_of(obj) not in _ITS_OWN])


def _schedules_and_queues(subject: VerifyContext) -> Iterator[Finding]:
    if not subject.view.controllers(PART.signature):
        return
    if not _schedulers(subject.view):
        yield fault("part-missing", f"{_SCHEDULER} is not installed, so no project pod is scheduled")
    config = subject.api.get(queues.QUEUE_CONFIG)
    if not config or dig(config, "status", "status") == "FAILED":
        follows = ("kaiwo/pod-down", "kaiwo/image-pull", "kaiwo/api-missing")
        yield fault("queue-config", "its status is FAILED" if config else "it does not exist", follows)


def _schedulers(view: View) -> list[Json]:
    return [each for each in view.deployments if each["metadata"]["name"] == _SCHEDULER]


PART: Part = Part(
    key="kaiwo",
    name="kaiwo",
    title="Kaiwo",
    versions=("v0.2.1",),
    namespace="kaiwo-system",
    controller=Chart("oci://ghcr.io/silogen", "kaiwo-operator-chart"),
    crds=Chart("oci://ghcr.io/silogen", "kaiwo-crds-chart"),
    needs=(Need("kueue", "crds"), Need("kuberay", "crds"), Need("appwrapper", "crds")),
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
        also_run_in=("kube-system",), doubled=("*-controller-manager", _SCHEDULER), out_of_reach="Kaiwo's queues"
    ),
    install=_install,
    mirrored=_mirrored,
    checks=Checks(
        config=_config_problems,
        preflight=[
            PreflightCheck("which queues Kaiwo would delete", Input.CLUSTER, _preflight, new_parts("kaiwo", "agent"))
        ],
    ),
    verification=Verification(
        rows={"kaiwo": [_schedules_and_queues, lambda subject: preemption.check(subject, PART.signature)]},
        deployments=lambda view: usual_deployments(PART, view) + _schedulers(view),
    ),
    removal=Removal(
        consequence="would lose their controller, and new pods their scheduler",
        work_at_risk=_work_at_risk,
        dependants=_dependants,
    ),
)
