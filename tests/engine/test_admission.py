"""Preflight asks the API server, and `up` asks again where a namespace was still missing."""

import pytest

from airm_connect.kube.manifests import manifest, merge
from airm_connect.kube.namespaces import namespace_object
from tests.engine.harness import eventually, has
from tests.support import found

API = "admissionregistration.k8s.io/v1"


def deny(project, expression, resources="*", namespace="kube-system"):
    """A policy that refuses what meets the expression. It returns once the policy is in force."""
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"]}
    canary = "object.metadata.name == 'canary'"
    policy = {
        "matchConstraints": {
            "resourceRules": [rule | {"resources": [resources] if resources == "*" else [resources, "configmaps"]}]
        },
        "matchConditions": [
            {"name": "where", "expression": f"{canary} || request.?namespace.orValue('') == '{namespace}'"}
        ],
        "validations": [{"expression": f"!({canary} || {expression})", "message": "Ask the platform team"}],
    }
    binding = {"policyName": "site", "validationActions": ["Deny"]}
    project.apply(
        manifest(API, "ValidatingAdmissionPolicy", "site", spec=policy),
        manifest(API, "ValidatingAdmissionPolicyBinding", "site", spec=binding),
    )
    eventually(lambda: in_force(project))


def in_force(project):
    return project.run("kubectl", "create", "configmap", "canary", "--dry-run=server", status=...).returncode != 0


def everything(project):
    return project.uids("namespaces,configmaps,deployments,pods,serviceaccounts,customresourcedefinitions", "-A")


def test_a_policy_on_kube_system_stops_the_run_before_anything_is_made(project):
    deny(project, "true")
    eventually(lambda: len(project.get("configmaps", "-A", "--field-selector=metadata.name=kube-root-ca.crt")) == 4)
    before = everything(project)
    findings = project.findings(status=1)
    assert found(findings, "stop", "admission", "kube-system/kaiwo-scheduler", "Ask the platform team")
    assert found(findings, "stop", "marks-refused", "ConfigMap kube-system/airm-connect", "Ask the platform team")
    assert found(findings, "skip", "admission-deferred", "Kueue")
    assert "Ask the platform team" in project.up(status=None)
    assert everything(project) == before

    preview = project.pulumi("preview", env=project.login_for("preview"))
    assert "nothing is tried as a dry run" in preview
    assert "Ask the platform team" not in preview


@pytest.mark.parametrize("part", ["kuberay", pytest.param("appwrapper", marks=pytest.mark.full)])
def test_a_policy_on_a_namespace_that_up_makes_fails_the_run_at_once(project, part):
    """Without the check, Helm and Pulumi would wait ten minutes for the pod, and then say only that."""
    project.only(part)
    deny(project, "object.kind == 'Pod'", "pods", f"{part}-system")
    assert found(project.findings(), "skip", "admission-deferred")
    output = project.up(status=None)
    assert has([output], "A dry run stopped the run", f"the pods of Deployment {part}-system/", "Ask the platform team")
    assert "Traceback" not in output
    assert (project.releases(), project.get("deployments", "-n", f"{part}-system")) == ({}, [])

    project.kubectl("delete", "validatingadmissionpolicybinding", "site")
    eventually(lambda: not in_force(project))
    project.up()
    project.diff(status=0)


@pytest.mark.full
def test_pod_security_and_quotas_stop_a_new_workload_and_only_warn_of_a_running_one(project):
    def patched(**annotations):
        template = {"metadata": {"annotations": annotations}, "spec": {"hostNetwork": True}}
        patches = [{"target": {"kind": "Deployment"}, "patch": {"spec": {"template": template}}}]
        project.configure(components={"kuberay": {"patches": patches}})

    def quota(pods):
        project.apply(manifest("v1", "ResourceQuota", "few", "kuberay-system", spec={"hard": {"pods": pods}}))
        eventually(lambda: project.get("quota", "few", "-n", "kuberay-system")["status"].get("hard") == {"pods": pods})

    project.only("kuberay")
    level = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}
    project.apply(merge(manifest("v1", "Namespace", "kuberay-system"), level))
    eventually(lambda: project.get("serviceaccount", "default", "-n", "kuberay-system"))
    patched(round="1")
    assert found(project.findings(status=1), "stop", "admission", "kuberay-operator", 'violates PodSecurity "baseline')
    project.kubectl("label", "namespace", "kuberay-system", "pod-security.kubernetes.io/enforce-")
    quota("0")
    assert found(project.findings(status=1), "stop", "admission", "exceeded quota: few")
    quota("1")
    project.up()

    # Nothing is due, so nothing is asked.
    assert not found(project.findings(), "warn", "admission")
    patched(round="2")
    assert found(project.findings(), "warn", "admission", "exceeded quota: few")


def test_a_controller_that_no_node_would_run_stops_the_run_until_it_tolerates_the_taint(project):
    project.only("kuberay")
    project.configure(metrics={"forwarder": "none"})
    project.kubectl("taint", "nodes", "--all", "CriticalAddonsOnly=true:NoSchedule")
    assert found(
        project.findings(status=1),
        "stop",
        "no-node",
        "CriticalAddonsOnly=true:NoSchedule",
        "policy.tolerations",
    )
    pod = {"spec": {"template": {"spec": {"tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}]}}}}
    project.configure(components={"kuberay": {"patches": [{"target": {"kind": "deployment"}, "patch": pod}]}})
    project.up()
    assert project.releases()["kuberay-operator"]["status"] == "deployed"


def test_an_ignored_value_is_a_warning_and_a_patch_that_does_not_fit_an_error(project):
    project.only("externalSecrets")
    project.configure(
        components={"externalSecrets": {"values": {"replicacount": 2, "image": {"repository": "r.example/eso"}}}}
    )
    assert found(project.findings(), "warn", "value-ignored", "replicacount")

    def refusal(patch):
        project.configure(components={"externalSecrets": {"patches": [patch]}})
        return project.cli("preflight", status=2).stderr

    assert "patches.0.target: matches none" in (
        text := refusal({"target": {"kind": "Deployment", "name": "x"}, "patch": {"a": 1}})
    )
    assert "external-secrets-webhook" in text
    assert "patches.0.patch.0: cannot remove /spec/x" in refusal(
        {"target": {"kind": "Deployment"}, "patch": [{"op": "remove", "path": "/spec/x"}]}
    )


def test_a_pod_is_not_judged_by_a_pod_security_level_that_the_run_raises(project):
    project.only("certManager", "gpuOperator")
    project.apply(namespace_object("kube-amd-gpu", "restricted"))
    assert found(project.findings(), "skip", "admission-deferred", "Pod Security", "kube-amd-gpu")
