"""Kaiwo, which runs AIRM's jobs and turns its quotas into Kueue's queues."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from airm_connect.charts.images import Mirror
from airm_connect.charts.sources import Chart
from airm_connect.cluster.signature import Signature, in_group
from airm_connect.cluster.view import View
from airm_connect.config.metrics import Metrics
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import PartSettings, Site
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
from airm_connect.parts.kit.context import InstallContext, PreflightContext
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.part import Need, Part
from airm_connect.parts.kit.subject import VerifyCheck, VerifyContext

_SCHEDULER = "kaiwo-scheduler"
_ITS_OWN = {"KaiwoConfig kaiwo", "KaiwoQueueConfig kaiwo"}


class Kaiwo(Part):
    def config_problems(self, config: StackConfig) -> Iterator[Problem]:
        if config.metrics.idle_preemption and versions.older(config.components.of(self).version, "0.2.1"):
            yield Problem("metrics.idlePreemption", "needs Kaiwo v0.2.1. Set components.kaiwo.version to that")

    def install(self, context: InstallContext) -> Install:
        return self.build(context.settings(self), context.config.metrics)

    def build(self, settings: PartSettings, metrics: Metrics | None = None) -> Install:
        values: Json = {"scheduler": {"enabled": True}}
        if metrics and metrics.idle_preemption:
            values["gpuPreemption"] = {"enabled": True, "metricsEndpoint": idle.url(metrics)}
            source = (metrics.namespace, {"app.kubernetes.io/name": idle.SOURCE})
            flow = Flow(
                "out", "Its source of GPU use, with `metrics.idlePreemption`", (PROMETHEUS_PORT,), selects=source
            )
            return Install(self, settings, values, flows=(flow,))
        if "gpuPreemption" not in settings.values:  # By default it polls a store that only AIRM's own cluster has.
            values["gpuPreemption"] = {"enabled": False}
        return Install(self, settings, values, optional_values=("gpuPreemption.enabled",))

    def mirrored(self, install: Install, mirror: Mirror, site: Site) -> Install:
        """Its scheduler runs in kube-system."""
        secrets = image_mirror.pull_secrets(site, mirror, "kube-system") if install.namespace != "kube-system" else []
        return replace(install, before=(*install.before, *secrets))

    def preflight_checks(self) -> Iterable[PreflightCheck[PreflightContext]]:
        return [
            PreflightCheck(
                "which queues Kaiwo would delete", Input.CLUSTER, self._preflight, new_parts(self.key, "agent")
            )
        ]

    def _preflight(self, situation: PreflightContext) -> Iterator[Finding | Harm]:
        view = situation.view
        controllers = view.controllers(self.signature)
        if not (controllers or situation.decisions[self.key].ours):
            return
        if situation.config.metrics.idle_preemption and not situation.decisions[self.key].ours:
            yield from preemption.of_someone_elses(controllers[0], idle.url(situation.config.metrics))
        # An agent that is installed again has replaced the list with AIRM's before.
        connected = "agent" in view.marked and view.marked["agent"].settled
        yield from queues.findings(
            view,
            starts_kaiwo=situation.starts(self.key, controllers),
            connects_agent=situation.starts("agent", view.agents()) and not connected,
        )

    def work_at_risk(self, view: View, namespace: str) -> Iterable[Json]:
        return [pod for pod in work.gpu_pods(view) if pod["spec"].get("schedulerName") == _SCHEDULER]

    def dependants(self, view: View, objects: list[Json]) -> Iterable[Loss]:
        return super().dependants(view, [obj for obj in objects if label_of(obj) not in _ITS_OWN])

    def deployments(self, view: View) -> list[Json]:
        return super().deployments(view) + _schedulers(view)

    def checks(self) -> Mapping[str, Iterable[VerifyCheck]]:
        return {self.row: [self._schedules_and_queues, partial(preemption.check, kaiwo=self.signature)]}

    def _schedules_and_queues(self, subject: VerifyContext) -> Iterator[Finding]:
        if not subject.view.controllers(self.signature):
            return
        if not _schedulers(subject.view):
            yield fault("part-missing", f"{_SCHEDULER} is not installed, so no project pod is scheduled")
        config = subject.api.get(queues.QUEUE_CONFIG)
        if not config or dig(config, "status", "status") == "FAILED":
            follows = ("kaiwo/pod-down", "kaiwo/image-pull", "kaiwo/api-missing")
            yield fault("queue-config", "its status is FAILED" if config else "it does not exist", follows)


def _schedulers(view: View) -> list[Json]:
    return [each for each in view.deployments if each["metadata"]["name"] == _SCHEDULER]


PART = Kaiwo(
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
    without_it="would lose their controller, and new pods their scheduler",
    also_runs_in=("kube-system",),
    doubles=("*-controller-manager", _SCHEDULER),
    makes="Kaiwo's queues",
)
