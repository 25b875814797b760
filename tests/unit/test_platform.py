"""A platform that edits our objects, and controllers that own what we find."""

from dataclasses import replace

import pytest

from airm_connect.charts.releases import Release
from airm_connect.delivery import rbac
from airm_connect.kube import standing_edits
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.comparison import Server
from airm_connect.kube.discovery import Resource
from airm_connect.kube.manifests import manifest, merge
from airm_connect.parts.kit import advice
from tests.support import found
from tests.unit.views import decide, deployment, gpu_pod, helm_record, installed, serving, view


def not_in(key, *values):
    return {"key": key, "operator": "NotIn", "values": list(values)}


OWN, PERSONS = not_in("checks", "off"), not_in("team", "vision")
AKS = [not_in("control-plane", "true"), not_in("kubernetes.azure.com/managedby", "aks")]
OTHER_CLOUD = [not_in("kubernetes.io/metadata.name", "kube-system", "cloud-system")]


def webhooks(expressions, writer="", name="ours"):
    """A configuration whose namespaceSelector `writer` has set last."""
    selector = {"matchExpressions": expressions} if expressions else {}
    hook = {"name": "check", "sideEffects": "None", "namespaceSelector": selector}
    obj = manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", name, webhooks=[hook])

    def entry(manager, field):
        return {"manager": manager, "fieldsV1": {"f:webhooks": {'k:{"name":"check"}': {field: {}}}}}

    fields = [entry("helm", "f:sideEffects"), entry(writer, "f:namespaceSelector")]
    return merge(obj, {"metadata": {"managedFields": fields}}) if writer else obj


def outcome(wanted, live, *others):
    server = Server(None, [], (), dry_runs=False, exclusions=standing_edits.exclusions([live, *others]))
    return server.compare(wanted, live)


@pytest.mark.parametrize(("writer", "added"), [("admissionsenforcer", AKS), ("cloud-guard", OTHER_CLOUD)])
def test_a_clouds_exclusions_are_no_drift_and_a_persons_are_whoever_wrote_last(writer, added):
    wanted, elsewhere = webhooks([OWN]), webhooks(added, writer, "theirs")
    assert not outcome(wanted, webhooks([OWN, *added], writer), elsewhere).differences
    assert not outcome(wanted, webhooks([*added, OWN], "kubectl-edit"), elsewhere, more(writer, added)).drift
    for edited in ([OWN, PERSONS, *added], added):
        [edit] = outcome(wanted, webhooks(edited, writer), elsewhere).drift
        assert (edit.old, edit.new) == (edited, [OWN, *added])


def more(writer, added):
    return webhooks(added, writer, "more")


def test_the_exclusions_that_a_repair_has_kept_stay_the_clouds():
    assert not outcome(webhooks([OWN]), webhooks([OWN, *AKS], "airm-connect-repair")).drift
    live = webhooks([OWN, *OTHER_CLOUD], "airm-connect-repair")
    assert not outcome(webhooks([OWN]), live, more("cloud-guard", OTHER_CLOUD)).drift


def test_the_clouds_words_are_drift_where_only_people_have_written_them():
    live = webhooks([OWN, *AKS], "kubectl-replace")
    assert outcome(webhooks([OWN]), live, more("kubectl-replace", AKS)).drift


def test_one_unknown_writer_of_one_webhook_is_no_platform():
    assert outcome(webhooks([OWN]), webhooks([OWN, PERSONS], "some-dashboard")).drift


def test_a_change_of_the_stacks_selector_keeps_the_clouds_exclusions():
    changed = outcome(webhooks([PERSONS]), webhooks([OWN, *AKS], "admissionsenforcer"))
    assert changed.after["webhooks"][0]["namespaceSelector"] == {"matchExpressions": [PERSONS, *AKS]}


def test_a_persons_edit_is_drift_on_a_webhook_that_has_no_selector():
    wanted = webhooks([])
    del wanted["webhooks"][0]["namespaceSelector"]
    assert not outcome(wanted, webhooks(AKS, "admissionsenforcer")).differences
    assert outcome(wanted, webhooks([PERSONS, *AKS], "admissionsenforcer")).drift


@pytest.mark.parametrize(("scaler", "drifts"), [("kube-controller-manager", False), ("kubectl", True)])
def test_an_autoscalers_replicas_are_no_drift(scaler, drifts):
    wanted = manifest("apps/v1", "Deployment", "it", "ours", spec={"replicas": 1})
    entry = {"manager": scaler, "subresource": "scale", "fieldsV1": {"f:spec": {"f:replicas": {}}}}
    live = merge(wanted, {"metadata": {"managedFields": [entry]}, "spec": {"replicas": 3}})
    assert bool(outcome(wanted, live).drift) is drifts


RAY = Release("kuberay-system", "kuberay-operator", 1, "deployed")
OF_RELEASE = {"meta.helm.sh/release-name": RAY.name, "meta.helm.sh/release-namespace": RAY.namespace}


def with_kuberay(*, request=None, writer="Helm", release=RAY, running=True, **metadata):
    """KubeRay's release, and the resource (group/plural) and object that ask a controller for it."""
    metadata = merge({"namespace": RAY.namespace, "annotations": OF_RELEASE}, metadata)
    record = helm_record(release, "1.4.2")
    record["metadata"]["managedFields"][0]["manager"] = writer
    objects, served = {release.path: record}, serving("kuberay")
    if request:
        group, plural = request[0].split("/")
        served.append(Resource(group, "v1", plural))
        objects[served[-1].path()] = request[1] if isinstance(request[1], Exception) else [request[1]]
    running = [deployment("kuberay/operator:v1.4.2", **metadata)] if running else []
    return view(objects, deployments=running, served=served, helm={RAY.id: release})


def asking(name, namespace=None, annotations=None, /, **spec):
    return merge(manifest("v1", "Any", name, namespace, spec=spec), {"metadata": {"annotations": annotations}})


def created_by(manager):
    return [
        {"manager": manager, "fieldsV1": {"f:spec": {"f:selector": {}}}},
        {"manager": "kubectl-rollout", "fieldsV1": {"f:spec": {"f:template": {}}}},
    ]


CHARTS = "helm.cattle.io/helmcharts"
HELM_CHART = (CHARTS, asking(RAY.name, "kube-system", targetNamespace=RAY.namespace))
EXTERNAL_NAME = {"crossplane.io/external-name": RAY.name}
PROFILE = asking("ml", helmCharts=[{"releaseName": RAY.name, "releaseNamespace": RAY.namespace}])
PROXY = asking("ray-x7", "fleet", releaseName=RAY.name, namespace=RAY.namespace)
CROSSPLANE = asking("ray", None, EXTERNAL_NAME, forProvider={"namespace": RAY.namespace})
ADOPT = {"kuberay": {"adopt": True}}


@pytest.mark.parametrize(
    ("signs", "owner"),
    [
        ({"request": HELM_CHART}, "HelmChart (kube-system/kuberay-operator)"),
        ({"request": (CHARTS, asking(RAY.name, RAY.namespace))}, "HelmChart"),
        ({"request": (CHARTS, ApiError(403, "no"))}, "cannot list helmcharts.helm.cattle.io"),
        ({"request": ("helm.crossplane.io/releases", CROSSPLANE)}, "Crossplane"),
        ({"request": ("addons.cluster.x-k8s.io/helmreleaseproxies", PROXY)}, "Cluster API"),
        ({"request": ("config.projectsveltos.io/clusterprofiles", PROFILE)}, "Sveltos"),
        ({"writer": "manager"}, "field manager manager"),
        ({"writer": "helm-operator"}, "field manager helm-operator"),
        ({"managedFields": created_by("provider-helm")}, "field manager provider-helm"),
        ({"labels": {"objectset.rio.cattle.io/hash": "1f"}}, "Rancher Fleet"),
        ({"labels": {"addonmanager.kubernetes.io/mode": "Reconcile"}}, "add-on manager"),
        ({"labels": {"helm.toolkit.fluxcd.io/name": "ray"}}, "Flux"),
        ({"ownerReferences": [{"kind": "MlPlatform", "name": "main"}]}, "MlPlatform main"),
    ],
)
def test_a_release_that_a_controller_reconciles_is_reused_and_never_adopted(signs, owner):
    cluster = with_kuberay(**signs)
    plan, findings = decide(cluster)
    assert plan.decisions["kuberay"].reused and found(findings, "ok", "reuse", owner)
    assert found(decide(cluster, components=ADOPT)[1], "stop", "unadoptable", owner)


@pytest.mark.parametrize(
    "signs",
    [
        {"managedFields": created_by("helm")},
        {"writer": "terraform-provider-helm_v2.17.0_x5"},
        {"request": (CHARTS, asking(RAY.name, "kube-system"))},
        {"request": (CHARTS, asking(RAY.name, RAY.namespace, {"helmcharts.helm.cattle.io/unmanaged": ""}))},
    ],
)
def test_a_release_that_people_installed_is_adopted(signs):
    assert found(decide(with_kuberay(**signs), components=ADOPT)[1], "ok", "adopt")


def test_an_adopted_release_that_a_controller_is_asked_for_warns():
    marked = installed(kuberay=RAY.id)["marked"]
    for request, warns in ((HELM_CHART, True), (None, False)):
        findings = decide(replace(with_kuberay(request=request), marked=marked), components=ADOPT)[1]
        assert bool(found(findings, "warn", "second-owner", "HelmChart")) is warns


def test_no_helm_command_is_advised_for_a_controllers_failed_release():
    failed = {"request": HELM_CHART, "release": RAY._replace(status="failed")}
    [warning] = found(decide(with_kuberay(**failed))[1], "warn", "release-failed", "HelmChart")
    stopped = decide(with_kuberay(running=False, **failed), components=ADOPT)[1]
    [stop] = found(stopped, "stop", "release-in-the-way", "HelmChart")
    assert "`helm" not in f"{warning}{stop}"


def test_no_kubectl_command_is_advised_for_what_a_controller_puts_back():
    config_map = merge(
        manifest("v1", "ConfigMap", "settings", RAY.namespace), {"metadata": {"annotations": OF_RELEASE}}
    )
    cluster = with_kuberay(request=HELM_CHART)
    change = advice.edit(cluster, "ConfigMap", config_map, {"data": {"a": "b"}}, "/data", "app")
    for text in (change, advice.removal(cluster, "configmap", config_map)):
        assert "HelmChart" in text and "kubectl" not in text
    assert "a: b" in change
    assert "values of Helm" in advice.removal(with_kuberay(), "configmap", config_map)


def test_the_roles_allow_every_read_of_a_releases_owner():
    rules = rbac.role("preview", [])["rules"]
    assert {"apiGroups": ["helm.cattle.io"], "resources": ["helmcharts"], "verbs": ["list"]} in rules


GPU, OFF = "feature.node.kubernetes.io/amd-gpu", "cloud.example/no-gpu-plugin"
SHAPE = {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["gpu.8"]}
NFD = deployment("registry.k8s.io/nfd/node-feature-discovery:v0.16.1")


def plugin(*expressions, managed=True, **pod):
    required = {"nodeSelectorTerms": [{"matchExpressions": list(expressions)}]}
    if expressions:
        pod["affinity"] = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    template = {"spec": pod | {"containers": [{"image": "rocm/k8s-device-plugin:1.31"}]}}
    obj = manifest("apps/v1", "DaemonSet", "cloud-gpus", "kube-system", spec={"template": template})
    return merge(obj, {"metadata": {"labels": {"addonmanager.kubernetes.io/mode": "Reconcile"} if managed else {}}})


def node(name, labels=None, taints=()):
    return {"metadata": {"name": name, "labels": labels or {}}, "spec": {"taints": list(taints)}, "status": {}}


def rivals(daemon_set, nodes, *, discovered=False, pods=(), **keys):
    cluster = view({"/api/v1/pods": list(pods)}, daemon_sets=[daemon_set], nodes=nodes, deployments=[NFD] * discovered)
    return found(decide(cluster, **keys)[1], "stop", "gpu-rival")


@pytest.mark.parametrize("discovered", [False, True])
@pytest.mark.parametrize(
    ("daemon_set", "label"),
    [
        (plugin(SHAPE, not_in(OFF, "true")), f"{OFF}=true"),
        (plugin(not_in("type", "virtual-kubelet"), SHAPE, {"key": OFF, "operator": "DoesNotExist"}), f"{OFF}=true"),
        (plugin(SHAPE, nodeSelector={"cloud.example/deploy-plugin": "true"}), "cloud.example/deploy-plugin=false"),
    ],
)
def test_a_managed_plugin_is_turned_off_by_its_label_and_is_then_no_conflict(daemon_set, label, discovered):
    labels = {SHAPE["key"]: "gpu.8", "cloud.example/deploy-plugin": "true"} | ({GPU: "true"} if discovered else {})
    nodes = [node("cpu"), node("a", dict(labels)), node("b", dict(labels))]
    [stop] = rivals(daemon_set, nodes, discovered=discovered)
    assert stop.change == f"kubectl label node a b {label} --overwrite" and "delete" not in stop.fix
    for remaining, switched in enumerate(nodes[1:], -1):
        switched["metadata"]["labels"].update([label.split("=")])
        assert len(rivals(daemon_set, nodes, discovered=discovered)) == -remaining


def test_turning_a_plugin_off_under_running_work_says_so():
    [stop] = rivals(plugin(not_in(OFF, "true")), [node("gpu-1")], pods=[gpu_pod("train")])
    assert "team/train" in stop.fix


@pytest.mark.parametrize("managed", [False, True])
def test_only_a_plugin_that_nothing_puts_back_is_to_be_deleted(managed):
    [stop] = rivals(plugin(not_in("kubernetes.io/os", "windows"), managed=managed), [node("a")])
    assert ("kubectl" in str(stop)) is not managed


def test_an_operators_plugin_is_a_rival():
    owned = merge(plugin(managed=False), {"metadata": {"ownerReferences": [{"kind": "Addon", "name": "gpus"}]}})
    [stop] = rivals(owned, [node("a")])
    assert "Addon gpus" in stop.fix and "kubectl" not in stop.fix


def test_a_plugin_that_waits_for_nfds_label_is_a_rival():
    assert rivals(plugin(nodeSelector={GPU: "true"}), [node("a")])


def test_a_plugin_on_other_nodes_than_ours_is_no_rival():
    theirs = plugin(nodeSelector={"pool": "theirs"})
    nodes = [node("a", {GPU: "true", "pool": "ours"}), node("b", {GPU: "true", "pool": "theirs"})]
    assert rivals(theirs, nodes, discovered=True)
    assert not rivals(theirs, nodes, discovered=True, gpu={"pools": {"default": {"selector": {"pool": "ours"}}}})
    assert not rivals(theirs, [nodes[0], node("cpu", {"pool": "theirs"})], discovered=True)


def test_a_plugin_that_is_left_with_nodes_where_it_found_no_gpu_is_no_rival():
    switched_off = node("a", {OFF: "true"}) | {"status": {"capacity": {"amd.com/gpu": "0"}}}
    assert not rivals(plugin(not_in(OFF, "true")), [switched_off, node("cpu")])


def test_a_plugin_that_names_other_nodes_is_no_rival():
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["lab"]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    assert rivals(plugin(affinity=affinity), [node("lab")])
    assert not rivals(plugin(affinity=affinity), [node("a")])


def test_a_taint_keeps_a_plugin_off_unless_its_pod_came_first():
    nodes = [node("a", {GPU: "true"}, [{"key": "gpus", "effect": "NoSchedule"}])]
    assert not rivals(plugin(), nodes, discovered=True)
    assert rivals(plugin() | {"status": {"numberMisscheduled": 1}}, nodes, discovered=True)
