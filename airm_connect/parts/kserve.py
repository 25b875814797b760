"""KServe, which runs the model servers that AIM Engine asks for."""

import json
from collections.abc import Iterable, Iterator

from airm_connect.charts.sources import Chart
from airm_connect.cluster.signature import DryRunSample, Signature, in_group
from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json, dig, merge, present
from airm_connect.kube.patches import Patch
from airm_connect.parts.kit import advice, flows
from airm_connect.parts.kit.checks import Input, PreflightCheck
from airm_connect.parts.kit.context import InstallContext, PreflightContext
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.part import Adoption, Checks, Part
from airm_connect.parts.kit.reading import Reading
from airm_connect.parts.kit.spec import Need, Pods, Unsupported

_CONFIG = "inferenceservice-config"
# The default limits of 1 CPU and 2 GiB would apply to every model server.
_UNSET = {"cpu": "", "memory": ""}
_NO_LIMITS = {"inferenceservice": {"resources": {"limits": _UNSET, "requests": _UNSET}}}


def _install(context: InstallContext) -> Install:
    values = {
        "controller": {
            "deploymentMode": "Standard",  # The default needs Knative.
            "gateway": {"disableIngressCreation": True},  # Or each model gets an Ingress with no authentication.
        },
        **_NO_LIMITS,
    }
    # The runtime for several nodes names its Ray head in full. Changed without need, it would restart those models.
    domain = context.facts.cluster_domain
    in_domain = Patch.replacing_text("runtimes", "ClusterServingRuntime", ".svc.cluster.local", f".svc.{domain}")
    patches = (in_domain,) if domain else ()
    return Install(PART, context.settings(PART), {"kserve": values}, post_render=True, our_patches=patches)


def _preflight(context: PreflightContext) -> Iterable[Finding]:
    decision = context.decision(PART.key)
    return _reused_findings(context.view, decision.namespace) if decision.reused else ()


def _read_for_adoption(view: View, namespace: str) -> Reading:
    config_map = view.fetch("configmaps", namespace, _CONFIG)
    lacking = _corrections(config_map)[1] if config_map else {}
    needed: Json = {}
    if "deploy" in lacking:
        needed["controller"] = {"deploymentMode": "Standard"}
    if "inferenceService" in lacking:
        needed |= _NO_LIMITS
    return Reading(needed_values=present(kserve=needed))


def _corrections(config_map: Json) -> tuple[list[str], Json]:
    """Return a phrase for each thing that KServe's config lacks for AIM Engine, and the corrected entries."""
    deploy = advice.parse_config(dig(config_map, "data", "deploy")) or {}
    services = advice.parse_config(dig(config_map, "data", "inferenceService")) or {}
    gaps = []
    data = {}
    mode = deploy.get("defaultDeploymentMode")
    if mode not in ("Standard", "RawDeployment"):
        gaps.append(f"its default mode is {mode or 'Knative'}, and AIM Engine's models need Standard")
        # The names changed in 0.16, which still takes the old ones.
        data["deploy"] = deploy | {"defaultDeploymentMode": "Standard" if mode == "Knative" else "RawDeployment"}
    unset = dict.fromkeys(("cpuLimit", "memoryLimit", "cpuRequest", "memoryRequest"), "")
    if "resource" not in services or any(dig(services, "resource", key) for key in ("cpuLimit", "memoryLimit")):
        gaps.append("its default limits are not cleared, so a model that asks for more is refused")
        data["inferenceService"] = merge(services, {"resource": unset})
    return gaps, data


def _reused_findings(view: View, namespace: str) -> Iterator[Finding]:
    config_map = view.fetch("configmaps", namespace, _CONFIG)
    if not config_map:
        needs = "Check that its mode is Standard, and that it sets no default limits."
        yield Finding("warn", PART.title, "Its config could not be read.", needs, code="config-unread")
        return
    gaps, data = _corrections(config_map)
    if gaps:
        patch = {"data": {key: json.dumps(value) for key, value in data.items()}}
        yield Finding(
            "warn",
            PART.title,
            f"No model will run: {', and '.join(gaps)}.",
            "Have its owner make this change, which applies to all its users:",
            advice.edit(view, "ConfigMap", config_map, patch, "/data", PART.name),
            code="kserve-config",
        )


PART: Part = Part(
    key="kserve",
    name="kserve",
    title="KServe",
    versions=("v0.16.0",),
    unsupported=Unsupported("from 0.17 KServe comes in other charts. Use 0.16, or install it yourself", since="0.17"),
    namespace="kserve-system",
    controller=Chart("oci://ghcr.io/kserve/charts", "kserve"),
    crds=Chart("oci://ghcr.io/kserve/charts", "kserve-crd"),
    needs=(Need("certManager"),),
    signature=Signature(
        "kserve-controller",
        ("serving.kserve.io/v1beta1/inferenceservices",),
        crds=in_group(
            "serving.kserve.io",
            "clusterservingruntimes clusterstoragecontainers inferencegraphs inferenceservices localmodelcaches "
            "localmodelnodegroups localmodelnodes servingruntimes trainedmodels",
        ),
        label="kserve-controller-manager",
        reconciles=in_group("serving.kserve.io", "inferenceservices servingruntimes"),
        lease="kserve-controller-manager-leader-lock",
        webhooks=r"inferenceservice\.kserve-webhook-server\..*",
        sample=DryRunSample("serving.kserve.io", "inferenceservices", "InferenceService", {"predictor": {}}),
    ),
    serves="aimEngine",
    pods=Pods(flows=(flows.webhook(9443),), doubled=("kserve-controller-manager",)),
    install=_install,
    checks=Checks(preflight=[PreflightCheck("a reused KServe's config", Input.CONFIG | Input.CLUSTER, _preflight)]),
    adoption=Adoption(read=_read_for_adoption),
)
