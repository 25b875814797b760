"""A cloud that edits every webhook, a controller that owns a release, and a quota that holds pods back."""

import json
import re

from airm_connect.kube.manifests import CRD, dig, manifest
from airm_connect.parts.registry import PARTS
from tests.engine.harness import eventually, helm_install
from tests.support import found

KINDS = "mutatingwebhookconfigurations,validatingwebhookconfigurations"
OF_THE_CLOUD = [
    {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]},
    {"key": "control-plane", "operator": "NotIn", "values": ["true"]},
]
PERSONS = {"key": "team", "operator": "NotIn", "values": ["vision"]}


def expressions(configuration):
    return configuration["webhooks"][0]["namespaceSelector"].get("matchExpressions", [])


def enforce(project):
    for configuration in project.get(KINDS):
        for webhook in configuration.get("webhooks", ()):
            present = webhook["namespaceSelector"].get("matchExpressions", [])
            lacking = [expression for expression in OF_THE_CLOUD if expression not in present]
            webhook["namespaceSelector"]["matchExpressions"] = present + lacking
        del configuration["metadata"]["resourceVersion"]
        project.kubectl("replace", "--field-manager=admissionsenforcer", "-f", "-", stdin=json.dumps(configuration))


def verified(project, env=None):
    report = json.loads(project.cli("verify", "--json", status=..., env=env).stdout)
    return [finding for row in report["rows"] for finding in row["results"]]


def with_code(findings, code):
    return [finding for finding in findings if finding["code"] == code]


def test_a_platform_that_edits_owns_and_limits(project, mirror):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    names = {"plural": "helmcharts", "kind": "HelmChart"}
    spec = {"group": "helm.cattle.io", "scope": "Namespaced", "names": names, "versions": versions}
    project.apply(manifest("apiextensions.k8s.io/v1", CRD, "helmcharts.helm.cattle.io", spec=spec))
    ray = PARTS["kuberay"]
    helm_install(project, mirror, ray)
    request = {"chart": ray.name, "targetNamespace": ray.namespace}
    project.apply(manifest("helm.cattle.io/v1", "HelmChart", ray.name, "kube-system", spec=request))

    project.only("certManager", "gpuOperator", "appwrapper", "kuberay")
    hook = ("validatingwebhookconfiguration", "cert-manager-webhook")
    project.configure(components={"kuberay": {"adopt": True}})
    assert found(project.findings(status=1), "stop", "unadoptable", "HelmChart")
    project.configure(components={"kuberay": {"adopt": False}})
    project.up()
    assert "HelmChart" in project.outputs()["parts"]["kuberay"]["owner"]

    ours = expressions(project.get(*hook))
    enforce(project)
    project.diff(status=0)
    # A person's edit, after which the cloud writes the selector and so becomes its owner.
    patch = [{"op": "replace", "path": "/webhooks/0/namespaceSelector/matchExpressions", "value": [*ours, PERSONS]}]
    project.kubectl("patch", *hook, "--type=json", "-p", json.dumps(patch))
    enforce(project)
    [drift] = with_code(verified(project), "drift")
    assert "cert-manager-webhook" in drift["evidence"]
    project.cli("repair", "--yes")
    assert expressions(project.get(*hook)) == [*ours, *OF_THE_CLOUD]

    # Both kinds of step write their webhooks again.
    project.configure(policy={"labels": {"cost-centre": "research"}})
    project.up()
    enforce(project)

    where = ("-n", PARTS["gpuOperator"].namespace)
    project.kubectl("create", "quota", "pod-cap", "--hard=pods=1", *where)
    eventually(lambda: dig(project.get("quota", "pod-cap", *where), "status", "used"))
    project.kubectl("delete", "pods", "-l=daemonset-name", "--field-selector=spec.nodeName=gpu-1", *where)
    eventually(lambda: dig(project.get("node", "gpu-1"), "status", "allocatable", "amd.com/gpu") == "0")
    for env in (project.login_for("verify"), None):
        findings = verified(project, env)
        [cause] = with_code(findings, "pod-missing")
        assert "ResourceQuota pod-cap" in cause["fix"]
        for code in ("gpus-missing", "exporter-down"):
            assert [finding["caused_by"] for finding in with_code(findings, code)] == ["gpu-operator/pod-missing"]
        assert not with_code(findings, "drift") + with_code(findings, "check-incomplete")

    project.kubectl("delete", "quota", "pod-cap", *where)
    project.run("bash", "-ec", re.search("`(kubectl .*)`", cause["fix"])[1])
    eventually(lambda: dig(project.get("node", "gpu-1"), "status", "allocatable", "amd.com/gpu") == "8", seconds=30)
    assert not with_code(verified(project), "pod-missing")
