"""The AMD GPU Operator. For each DeviceConfig it runs the device plugin, the node labeller and the exporter."""

from airm_connect.charts.sources import Chart
from airm_connect.cluster.rights import to
from airm_connect.cluster.signature import Signature, in_group
from airm_connect.kube import patches
from airm_connect.parts.gpu_operator import (
    adoption,
    capacity,
    device_config,
    exporter,
    installation,
    losses,
    naming,
    nfd,
    node_faults,
    preflight,
    removal,
    rules,
    scrapes,
)
from airm_connect.parts.gpu_operator.subcharts import KMM, NFD
from airm_connect.parts.kit import flows
from airm_connect.parts.kit.checks import Input, PreflightCheck
from airm_connect.parts.kit.context import InstallContext
from airm_connect.parts.kit.install import namespace_of, patches_of
from airm_connect.parts.kit.part import Adoption, Checks, Part, Removal, Verification
from airm_connect.parts.kit.record import ExporterSet
from airm_connect.parts.kit.spec import Need, Pods


def exporters(context: InstallContext) -> tuple[str, tuple[ExporterSet, ...]]:
    """Return the exporters' namespace and their pods, which are someone else's where those take the place of ours."""
    settings = context.settings(PART)
    namespace = namespace_of(PART, settings)
    ours = device_config.device_configs(context.config.gpu, namespace, PART.version(settings.version))
    patched = (patches.apply(naming.as_adopted(config, PART, context), patches_of(PART, settings)) for config in ours)
    return namespace, context.facts.their_exporters or ExporterSet.of(patched)


_CHART = Chart("https://rocm.github.io/gpu-operator", "gpu-operator-charts")

PART: Part = Part(
    key="gpuOperator",
    name="amd-gpu-operator",
    title="AMD GPU Operator",
    versions=("v1.4.1", "v1.5.1"),
    version_for_init="v1.5.1",
    namespace="kube-amd-gpu",
    controller=_CHART,
    crds=_CHART,
    needs=(Need("certManager"),),
    reserved={"crds.defaultCR.install": "the chart's DeviceConfig would compete with ours for the nodes"},
    signature=Signature(
        "(rocm/|amd-)gpu-operator",
        ("amd.com/v1alpha1/deviceconfigs",),
        oldest="1.3.0",  # Earlier exporters cannot label a series with its project and workload.
        crds=in_group("amd.com", "deviceconfigs remediationworkflowstatuses"),
        label="gpu-operator-charts",
        reconciles=("deviceconfigs.amd.com",),
    ),
    subcharts={"node-feature-discovery": NFD, "kmm": KMM},
    templated_crds=("preflightvalidations.kmm.sigs.x-k8s.io",),
    without_hooks="Its CRDs are a step of their own, and `export` looks for a driver upgrade that is under way. Its "
    "delete hooks would remove other people's DeviceConfigs, and the CRDs of NFD and KMM.",
    objects_mark="deviceConfig",
    pods=Pods(
        flows=(flows.webhook(9443),),
        doubled=("*-controller-manager", "*-kmm-controller", "*-kmm-webhook-server", "*-node-feature-discovery-master"),
        # A second replica turns NFD's leader election on.
        values_when_doubled={"node-feature-discovery": {"master": {"replicaCount": 2}}},
        out_of_reach="the GPU Operator's DaemonSets and driver pods",
        # A restart of NFD can take the nodes' labels away for a moment, and the operator's pods with them.
        undisturbed=("amdgpu-*", "*node-feature-discovery*", "*nfd*"),
    ),
    install=lambda context: installation.of(PART, context),
    mirrored=installation.mirrored,
    observe=lambda context: preflight.observe(PART, context),
    rolled=device_config.rolled,
    checks=Checks(
        config=lambda config: installation.problems(PART, config),
        config_warnings=rules.warnings,
        preflight=[
            PreflightCheck("the DeviceConfigs' names", Input.CONFIG, naming.findings),
            PreflightCheck(
                "which nodes NFD misses", Input.CONFIG | Input.CLUSTER, lambda context: nfd.before_run(PART, context)
            ),
            PreflightCheck(
                "who else claims the GPU nodes",
                Input.CONFIG | Input.CLUSTER,
                lambda context: preflight.findings(PART, context),
            ),
            PreflightCheck(
                "which nodes a change of GPU settings drains or takes GPUs from",
                Input.CLUSTER,
                losses.findings,
                losses.concerns,
            ),
            PreflightCheck(
                "whether a driver upgrade is under way",
                Input.CONFIG | Input.CLUSTER | Input.CHARTS,
                lambda context: preflight.driver_upgrade(PART, context),
            ),
        ],
        fitness=lambda view, _config: nfd.switches(view),
        rights=to("list", "resource.k8s.io", "resourceslices"),
    ),
    verification=Verification(
        rows={
            "gpu-operator": [nfd.check, capacity.check],
            "nodes": [node_faults.check],
            "exporter": [
                lambda context: exporter.config(context, operator=PART.signature),
                exporter.served,
            ],
        },
        calling_out=lambda view: view.controllers(KMM)[:1],
        sample_pods=lambda context: list(scrapes.exporters(context).values())[:3],
    ),
    adoption=Adoption(
        read=lambda view, _namespace: adoption.read(view, PART),
        complete=adoption.completed,
        superseded=("deviceConfig", "crds.defaultCR"),
    ),
    removal=Removal(
        consequence="would lose their operator",
        losses=removal.unloads,
        work_at_risk=removal.work_at_risk,
        dependants=lambda _view, objects: removal.dependants(PART, objects),
        leaving=lambda context, kind: preflight.leaving(PART, context, kind),
        finalizers=removal.finalizers,
    ),
)
