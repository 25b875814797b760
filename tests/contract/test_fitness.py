"""The real charts' values that limit a part are recognised, and their defaults are not taken for limits."""

import jsonschema
import pytest

from airm_connect.cluster.view import View
from airm_connect.kube import discovery
from airm_connect.kube.manifests import CRD
from airm_connect.parts.kit import fitness
from airm_connect.parts.registry import PARTS
from tests.engine.harness import chart_of
from tests.support import REAL_CHARTS, helm_template
from tests.unit.views import Objects

pytestmark = pytest.mark.real_charts

LISTS = {
    "deployments": "Deployment",
    "daemon_sets": "DaemonSet",
    "roles": "Role",
    "role_bindings": "RoleBinding",
    "cluster_roles": "ClusterRole",
    "cluster_role_bindings": "ClusterRoleBinding",
}


def rendered(key, values):
    objects = helm_template(chart_of(REAL_CHARTS, PARTS[key]), "lab", "lab", values, "--include-crds")
    return [discovery.placed(obj, "lab", []) for obj in objects]


def nfd(**values):
    return {"node-feature-discovery": values}


@pytest.mark.parametrize(
    ("key", "values", "code"),
    [
        *((key, {}, None) for key in ("certManager", "externalSecrets", "gpuOperator", "kueue", "kuberay", "kserve")),
        ("certManager", {"disableAutoApproval": True}, "approval"),
        ("certManager", {"approveSignerNames": ["clusterissuers.cert-manager.io/*"]}, "approval"),
        ("certManager", {"extraArgs": ["--namespace=lab"]}, "scoped"),
        ("certManager", {"config": {"namespace": "lab"}}, "scoped"),
        ("certManager", {"cainjector": {"enabled": False}}, "switched-off"),
        (
            "certManager",
            {"cainjector": {"config": {"enableDataSourceConfig": {"certificates": False}}}},
            "switched-off",
        ),
        ("externalSecrets", {"scopedNamespace": "lab"}, "scoped"),
        ("externalSecrets", {"scopedNamespace": "lab", "scopedRBAC": True}, "scoped"),
        ("externalSecrets", {"processClusterStore": False}, "stores-off"),
        ("kuberay", {"singleNamespaceInstall": True}, "scoped"),
        ("kuberay", {"watchNamespace": ["lab", "other"]}, "scoped"),
        ("gpuOperator", nfd(master={"instance": "second"}), "switched-off"),
        ("gpuOperator", nfd(master={"config": {"noPublish": True}}), "switched-off"),
        ("gpuOperator", nfd(worker={"config": {"core": {"featureSources": ["cpu"]}}}), "switched-off"),
    ],
)
def test_a_charts_values_give_their_finding(key, values, code):
    objects = rendered(key, values)
    config_maps = [obj for obj in objects if obj["kind"] == "ConfigMap"]
    api = Objects({f"/api/v1/namespaces/lab/configmaps/{obj['metadata']['name']}": obj for obj in config_maps})
    view = View(api=api, **{field: [obj for obj in objects if obj["kind"] == kind] for field, kind in LISTS.items()})
    assert view.reconcilers(PARTS[key].signature)
    assert [finding.code for finding in fitness.of_settings(PARTS[key], view, None)] == ([code] if code else [])


@pytest.mark.parametrize("key", ["certManager", "externalSecrets", "gpuOperator", "kueue"])
def test_a_sample_passes_the_schema_and_so_reaches_the_validating_webhook(key):
    [sample] = [signature.sample for signature in PARTS[key].signatures if signature.sample]
    crds = [obj for obj in rendered(key, {"crds": {"enabled": True}}) if obj["kind"] == CRD]
    crd = next(crd for crd in crds if crd["metadata"]["name"] == f"{sample.plural}.{sample.group}")
    for resource in discovery.defined_by(crd):
        [version] = [version for version in crd["spec"]["versions"] if version["name"] == resource.version]
        jsonschema.Draft4Validator(version["schema"]["openAPIV3Schema"]).validate(sample.as_object(resource))
