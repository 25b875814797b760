"""One connected cluster, edited by hand and changed in its stack."""

import json
import os
import random
import re
import shlex
from functools import reduce

import pytest

from airm_connect.kube import manifests
from airm_connect.kube.manifests import manifest, name_of
from airm_connect.parts.registry import PARTS
from tests.engine.harness import Project, chart_of, eventually, has
from tests.support import PASSWORD, found

PATCHES = [
    {"target": {"kind": "Deployment"}, "patch": {"metadata": {"annotations": {"release": "1.10"}}}},
    {"target": {"kind": "Deployment"}, "patch": [{"op": "add", "path": "/spec/replicas", "value": 0}]},
]
KUBERAY = ("deployment", "kuberay-operator", "-n", "kuberay-system")
DEVICE_CONFIG = ("deviceconfig", "gpu-operator", "-n", "kube-amd-gpu")
RUNTIME = ("clusterservingruntime", "kserve-mlserver")


@pytest.fixture(scope="module")
def project(new_sandbox, mirror, tmp_path_factory):
    with new_sandbox() as sandbox:
        project = Project(tmp_path_factory.mktemp("diff") / "project", sandbox).init(mirror)
        project.pulumi("config", "set", "--secret", "httpsProxy", stdin="http://me:first-hunter2@proxy:3128")
        project.use_built_in_store()
        runtime = [{"target": {"kind": "ClusterServingRuntime"}, "patch": {"spec": {"disabled": False}}}]
        unpinned = [{"target": {"kind": "DeviceConfig"}, "patch": {"spec": {"commonConfig": None}}}]
        project.configure(
            components={
                "kuberay": {"patches": PATCHES},
                "kserve": {"patches": runtime},
                "gpuOperator": {"patches": unpinned},
            },
        )
        project.before = project.diff()
        project.up()
        eventually(lambda: len(project.get("pods", "-n", "kube-amd-gpu", "-l", "daemonset-name")) == 6)
        project.reader = project.login_for("verify")
        yield project


@pytest.fixture(autouse=True)
def no_output_holds_a_secret(project):
    yield
    assert not re.search(f"hunter2|{PASSWORD}|6eed6eed|aHVudGVy", project.transcript)


def patch(project, target, changes):
    project.kubectl("patch", *target, "--type=merge", "-p", json.dumps(changes))


def drift_in_verify(project):
    report = json.loads(project.cli("verify", "--json", status=...).stdout)
    return [
        f"{each['code']}: {each['evidence']}"
        for row in report["rows"]
        for each in row["results"]
        if each["code"] in ("drift", "pending")
    ]


def test_before_the_first_up_it_lists_what_that_then_creates(project):
    assert project.before["drift"] == set()
    assert {line.split()[0] for line in project.before["pending"]} == {"create"}
    listed = {tuple(line.split()[1:3]) for line in project.before["pending"]}
    made = project.get("deployments,customresourcedefinitions,deviceconfigs,statefulsets,clusterservingruntimes", "-A")
    assert {(each["kind"], name_of(each)) for each in made} <= listed


def test_nothing_is_pending_after_an_up_for_either_login(project):
    with_dry_run, without = project.diff(status=0), project.diff(status=0, env=project.reader)
    assert (with_dry_run["dryRun"], without["dryRun"]) == (True, False)
    assert "Compared without the API server's dry run" in project.cli("diff", env=project.reader).stdout
    assert drift_in_verify(project) == []
    assert "commonConfig" not in project.get(*DEVICE_CONFIG)["spec"]


def test_edits_are_drift_that_up_leaves_and_the_named_command_undoes(project):
    binding = ("rolebinding", "airm-metrics-forwarder", "-n", "kube-amd-gpu")
    patch(project, binding, {"subjects": [project.get(*binding)["subjects"][0] | {"namespace": "default"}]})
    patch(
        project,
        KUBERAY,
        {"metadata": {"annotations": {"release": "1.1"}, "labels": {"theirs": "x"}}, "spec": {"replicas": 3}},
    )
    patch(project, RUNTIME, {"spec": {"disabled": True}})
    patch(project, DEVICE_CONFIG, {"spec": {"metricsExporter": {"port": 5001}}})
    patch(project, ("secret", "airm-rabbitmq-common-vhost-user", "-n", "airm"), {"stringData": {"password": "hunter2"}})
    expected = {
        "change RoleBinding kube-amd-gpu/airm-metrics-forwarder subjects[0].namespace",
        "change Deployment kuberay-system/kuberay-operator metadata.annotations.release",
        "change Deployment kuberay-system/kuberay-operator spec.replicas",
        "change ClusterServingRuntime kserve-mlserver spec.disabled",
        "change DeviceConfig kube-amd-gpu/gpu-operator spec.metricsExporter.port",
        "change Secret airm/airm-rabbitmq-common-vhost-user data.password",
    }
    for env in (None, project.reader):
        report = project.diff(env=env)
        assert (report["pending"], report["drift"], report["restarts"]) == (set(), expected, [])
    text = project.cli("diff", status=1).stdout
    assert 'metadata.annotations.release: "1.1" -> "1.10"' in text
    assert "spec.replicas: 3 -> 0" in text
    assert "[secret]" in project.transcript
    assert "<summary>Drift: " in project.cli("diff", "--markdown", status=1).stdout
    findings = drift_in_verify(project)
    assert has(findings, "kserve-mlserver differs at spec.disabled. To put it back: airm-connect repair")

    project.cli("repair", stdin="n\n", status=1)
    assert project.get(*KUBERAY)["spec"]["replicas"] == 3
    project.run(*shlex.split(re.search("To undo it: (.*)", text)[1]), stdin="y\n")
    project.diff(status=0)
    assert project.get(*KUBERAY)["metadata"]["labels"]["theirs"] == "x"
    assert project.changes() == set()


def scalars(data, path=()):
    if isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from scalars(value, (*path, key))
    elif data not in (None, ""):
        yield path, data


def test_a_change_is_shown_apart_from_drift_and_restarts_exactly_the_pods_that_it_names(project):
    patch(project, DEVICE_CONFIG, {"spec": {"metricsExporter": {"serviceType": "NodePort"}}})
    project.pulumi("config", "set", "--secret", "httpsProxy", stdin="http://me:second-hunter2@proxy:3128")
    project.pulumi("config", "set", "--secret", "rabbitmqPassword", stdin="6eed" * 16)
    # Pulumi's update of the Secret would drop this label.
    secret = ("secret", "airm-rabbitmq-common-vhost-user", "-n", "airm")
    project.kubectl("label", *secret, "backup=daily")
    assert found(project.findings(status=1), "stop", "overwrite", "metadata.labels.backup")
    project.follow("overwrite")
    project.configure(
        gpu={"devicePlugin": {"image": "r.example/plugin/k8s-device-plugin:2"}}, metrics={"forwarder": "none"}
    )
    report = project.diff()
    assert "change DeviceConfig kube-amd-gpu/gpu-operator spec.metricsExporter.serviceType" in report["drift"]
    assert report["pending"] >= {
        "change DeviceConfig kube-amd-gpu/gpu-operator spec.devicePlugin.devicePluginImage",
        "change Secret airm/airm-rabbitmq-common-vhost-user data.password",
        "change Secret airm/airm-rabbitmq-common-vhost-user metadata.labels.backup",
        "delete Deployment airm-metrics/airm-metrics-forwarder",
    }
    assert has(report["pending"], "Deployment cert-manager/cert-manager", "env[PROXY_SECRET_DIGEST].value")
    summary = project.cli("diff", status=1).stdout.partition("Warnings")[0]
    assert len(summary.splitlines()) <= 24
    assert max(map(len, summary.splitlines())) <= 80
    assert has(drift_in_verify(project), "pending: the stack's settings for AMD GPU Operator")

    before = {name for name in project.pod_names() if "forwarder" not in name}
    project.up()
    project.diff(status=0)
    assert "labels" not in project.get(*secret)["metadata"]
    named = {pod for each in report["restarts"] for pod in each["pods"]}
    # All that the operator runs for a block of the DeviceConfig is named, although it may leave some alone.
    certain = {pod for pod in named if "-node-labeller-" not in pod and "-metrics-exporter-" not in pod}
    eventually(lambda: certain.isdisjoint(project.pod_names()), "the named pods to go")
    assert before - project.pod_names() <= named
    assert has(certain, "agent-agent-") and has(certain, "gpu-operator-device-plugin-")


def test_up_puts_back_what_was_deleted_and_a_release_that_was_upgraded_by_hand(project, mirror):
    chart = chart_of(mirror, PARTS["agent"])
    project.run(
        "helm", "upgrade", "agent", chart, "-n", "airm", "--reuse-values", "--set=airm.agent.rabbitmq.host=other"
    )
    assert has(project.diff()["drift"], "Deployment airm/agent-agent", "env[RABBITMQ_HOST].value")
    assert has(drift_in_verify(project), "Helm release airm/agent is at revision", "To put it back: pulumi up")
    assert "`pulumi up` puts that back" in project.cli("repair", status=1).stderr
    project.kubectl("delete", "deployment", "agent-agent", "-n", "airm")
    project.kubectl("delete", "deployment", "kueue-controller-manager", "-n", "kueue-system")
    project.kubectl("delete", "crd", "clusterservingruntimes.serving.kserve.io", "secretstores.external-secrets.io")

    assert project.diff()["drift"] >= {
        "create Deployment kueue-system/kueue-controller-manager",
        "create CustomResourceDefinition secretstores.external-secrets.io versions",
        "create CustomResourceDefinition clusterservingruntimes.serving.kserve.io versions",
    }
    project.follow("helm-upgrade")
    preview = project.pulumi("preview")
    for missing in (
        "kueue-system/kueue-controller-manager",
        "secretstores.external-secrets.io",
        "clusterservingruntimes.",
    ):
        assert re.search(f"Missing from the cluster: .*{missing}", preview)
    assert "last complete run left it at" in preview
    project.up()
    assert project.environment("airm", "agent-agent")["RABBITMQ_HOST"] == "broker.example.com"
    assert project.get(*RUNTIME)
    project.diff(status=0)
    assert project.changes() == set()


def test_an_upgrade_is_announced_first_and_is_no_drift(project):
    spec = {"secretStoreRef": {"name": "vault"}, "dataFrom": [{"extract": {"key": "db"}}]}
    project.apply(
        *(manifest("external-secrets.io/v1beta1", "ExternalSecret", name, "default", spec=spec) for name in "ab")
    )
    project.configure(components={"externalSecrets": {"version": "0.19.2"}, "gpuOperator": {"version": "v1.5.1"}})
    findings = project.findings(status=1)
    [one_way] = found(findings, "stop", "one-way", "0.15.1", "0.19.2", "Deployment airm/agent-agent")
    assert "external-secrets.io/v1beta1 (objects last written in it: 2)" in one_way.message
    assert found(findings, "warn", "upgrade", "v1.4.1", "v1.5.1", "DaemonSet kube-amd-gpu/gpu-operator-metrics")
    assert one_way.token in {finding["token"] for finding in project.diff()["findings"]}
    project.follow("one-way")
    assert drift_in_verify(project) == [
        "pending: External Secrets Operator is at 0.15.1, and the stack says 0.19.2",
        "pending: AMD GPU Operator is at v1.4.1, and the stack says v1.5.1",
    ]
    status = project.cli("fleet", "status").stdout
    assert re.search(r"External Secrets Operator +0\.15\.1 +0\.19\.2", status)
    assert all(part.title in status for part in PARTS.values())

    report = project.diff()
    assert report["drift"] == set()
    [crd] = [
        each for each in report["pending in full"] if each["object"].endswith(" externalsecrets.external-secrets.io")
    ]
    assert (crd["fields"][0]["field"], crd["fields"][0]["to"]) == ("versions", ["v1"])
    project.up()
    project.diff(status=0)
    # A new version can bring a new kind, so the role is printed again.
    project.kubectl("apply", "-f", "-", stdin=project.cli("rbac", "--for=verify").stdout)
    project.diff(status=0, env=project.reader)


def test_a_role_that_lacks_a_kind_is_told_how_to_get_it(project):
    role = project.cli("rbac", "--for=verify").stdout
    project.kubectl("apply", "-f", "-", stdin=role.replace("- serviceaccounts\n", "- others\n"))
    refusal = project.cli("diff", status=1, env=project.reader).stderr
    project.kubectl("apply", "-f", "-", stdin=role)
    assert has([refusal], 'cannot get resource "serviceaccounts"', "`airm-connect rbac --for verify`")
    project.diff(status=0, env=project.reader)


@pytest.mark.full
def test_every_random_edit_is_found_by_both_logins_and_undone(project):
    """The fields come from Helm's records and Pulumi's state, and kubectl says which edits the server took. Set
    AIRM_SEED for other edits."""
    chance, installed = random.Random(os.environ.get("AIRM_SEED", "1")), []
    for name, release in project.releases().items():
        text = project.run("helm", "get", "manifest", name, "-n", release["namespace"]).stdout
        installed += [(release["namespace"], obj) for obj in manifests.parse_all_but_crds(text)]
    installed += [("default", obj) for obj in project.objects_in_state() if obj["kind"] not in ("Secret", "Deployment")]
    installed.sort(key=lambda each: manifests.label_of(each[1]))  # The state's order differs from run to run.
    edited = {}
    for namespace, obj in chance.sample(installed, min(len(installed), 120)):
        body = {key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "metadata", "status")}
        labels = {key: value for key, value in (obj["metadata"].get("labels") or {}).items() if "managed-by" not in key}
        fields = [each for each in scalars(body | {"metadata": {"labels": labels}}) if "caBundle" not in each[0]]
        if not fields:
            continue
        path, value = chance.choice(fields)
        new = not value if isinstance(value, bool) else value + (1 if isinstance(value, int | float) else "x")
        pointer = "".join(f"/{str(key).replace('/', '~1')}" for key in path)
        resource = ".".join(filter(None, (obj["kind"], obj["apiVersion"].rpartition("/")[0])))
        target = (resource, obj["metadata"]["name"], "-n", obj["metadata"].get("namespace") or namespace)
        operations = json.dumps([{"op": "replace", "path": pointer, "value": new}])
        if answer := project.kubectl("patch", *target, "--type=json", "-o=json", "-p", operations, status=...):
            stored = json.loads(answer)
            assert (
                reduce(lambda inner, key: inner[key] if isinstance(inner, list) else inner.get(key), path, stored)
                != value
            )
            edited[f"{obj['kind']} {name_of(stored)}"] = pointer
    assert len(edited) >= 20
    for env in (None, project.reader):
        report = project.diff(env=env)
        found = {each["object"] for each in report["drift in full"]}
        missed = {label: pointer for label, pointer in edited.items() if label not in found}
        assert (missed, found - edited.keys(), report["pending"]) == ({}, set(), set())
    # Undoing an edit of the broker's address, say, is itself a change that needs consent.
    if consent := re.search("pulumi config set accept .*", project.cli("repair", stdin="n\n", status=1).stderr):
        project.run(*shlex.split(consent[0]))
    # An edited webhook may hold up other objects until it is put back itself.
    eventually(lambda: "Nothing has been edited" in project.cli("repair", "--yes", status=...).stdout)
    project.diff(status=0)
