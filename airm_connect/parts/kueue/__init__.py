"""Kueue, which admits workloads by quota. Kaiwo writes its queues."""

from collections.abc import Iterable, Iterator

from airm_connect.charts.sources import Chart
from airm_connect.cluster import evidence
from airm_connect.cluster.signature import Signature, in_group
from airm_connect.cluster.view import View
from airm_connect.config.settings import PartSettings
from airm_connect.findings.consent import Loss
from airm_connect.findings.finding import Finding
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json, dump, name_of
from airm_connect.parts.kaiwo import queues
from airm_connect.parts.kit import flows, rbac, work
from airm_connect.parts.kit.checks import Input, PreflightCheck
from airm_connect.parts.kit.context import InstallContext, PreflightContext
from airm_connect.parts.kit.install import Install, namespace_of
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.reading import Reading
from airm_connect.parts.kueue import reused, values

_FINALIZER = "kueue.x-k8s.io/managed"


class Kueue(Part):
    def install(self, context: InstallContext) -> Install:
        return self.build(context.settings(self))

    def build(self, settings: PartSettings) -> Install:
        chart_values = {
            "managerConfig": {"controllerManagerConfigYaml": dump(values.CONFIG)},
            # The agent's webhook adds the queue label, and may run after Kueue's.
            "mutatingWebhook": {"reinvocationPolicy": "IfNeeded"},
        }
        account = (namespace_of(self, settings), "kueue-controller-manager")
        owner_reader = rbac.reader("airm-connect-kueue-owner-reader", values.POD_OWNERS, account=account)
        return Install(self, settings, chart_values, before=owner_reader, post_render=True)

    def preflight_checks(self) -> Iterable[PreflightCheck[PreflightContext]]:
        return [PreflightCheck("Kueue's config and version", Input.CONFIG | Input.CLUSTER, self._preflight)]

    def _preflight(self, situation: PreflightContext) -> Iterator[Finding]:
        decision = situation.decisions[self.key]
        if decision.reused:
            yield from reused.findings(self, situation.view, stands=situation.reused_before(self.key))
        elif decision.ours:
            yield from self._needs_its_webhook(decision.version)

    def read(self, view: View, namespace: str) -> Reading:
        return reused.read(self, view)

    def before_destroy(self, view: View, namespace: str, lone_stack: str) -> Iterator[Finding]:
        for controller in view.controllers(self.signature)[:1]:
            yield from self._needs_its_webhook(evidence.version_of(self.signature, controller))

    def dependants(self, view: View, objects: list[Json]) -> Iterator[Loss]:
        listed = queues.listed(view.get(queues.QUEUE_CONFIG))
        yield from super().dependants(view, [obj for obj in objects if (obj["kind"], name_of(obj)) not in listed])
        held = [pod for pod in view.pods if _FINALIZER in pod["metadata"].get("finalizers", ())]
        if namespaces := {pod["metadata"]["namespace"] for pod in held}:
            what = f"the pods {work.named(held)}, which could never be deleted while they hold {_FINALIZER}"
            yield Loss(what, _FINALIZER, "held", namespaces)

    def _needs_its_webhook(self, version: str) -> Iterator[Finding]:
        if versions.numbers(version) and not versions.older(version, "0.15"):
            yield Finding(
                "warn",
                self.title,
                f"The CRDs of {version} convert through Kueue's webhook. A destroy leaves them and their objects in "
                "place, but nobody can read those until Kueue runs again.",
                "Before a destroy, save the queues, or set components.kueue.retain to true and run `pulumi up`.",
                code="kueue-conversion",
            )


PART = Kueue(
    key="kueue",
    name="kueue",
    title="Kueue",
    versions=("0.13.3",),
    namespace="kueue-system",
    controller=Chart("oci://registry.k8s.io/kueue/charts", "kueue"),
    signature=Signature(
        "kueue",
        ("kueue.x-k8s.io/v1beta1/clusterqueues",),
        crds=in_group(
            "kueue.x-k8s.io",
            "admissionchecks clusterqueues cohorts localqueues multikueueclusters multikueueconfigs "
            "provisioningrequestconfigs resourceflavors topologies workloadpriorityclasses workloads",
        ),
        label="kueue",
        reconciles=in_group("kueue.x-k8s.io", "clusterqueues localqueues"),
        lease="c1f6bfd2.kueue.x-k8s.io",
        webhooks=r"[mv]clusterqueue\.kb\.io",
    ),
    serves="kaiwo",
    flows=(flows.webhook(9443, 8082),),  # The second serves its APIService.
    doubles=("*-controller-manager",),
    without_it="would stop admitting work",
)
