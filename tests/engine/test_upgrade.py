"""Stacks and programs that earlier releases have run, taken to this one."""

import pytest

from airm_connect.kube import manifests
from airm_connect.kube.manifests import manifest, merge
from airm_connect.parts.registry import PARTS
from airm_connect.sandbox.simulator.kubelet import START_SECONDS
from tests.engine.harness import Project, helm_install, own_program
from tests.engine.upgrades import (
    listed_as_restarted,
    listed_since,
    pod_templates,
    restarted,
    undisturbed_pods,
    upgraded,
    wait_for_gpu_pods,
)
from tests.support import ROOT, found

PROXY = "http://bob:proxy-hunter2@proxy:3128"


def served(project, crd):
    return [version["name"] for version in project.get("crd", crd)["spec"]["versions"] if version["served"]]


def test_a_stack_from_0_3_0_has_nothing_replaced_and_only_the_listed_restarts(checkout_of, sandbox, mirror, tmp_path):
    project = Project(tmp_path / "project", sandbox)
    project.check_out(checkout_of("0.3.0"))
    project.init(mirror)
    project.pulumi("config", "set", "--secret", "httpsProxy", stdin=PROXY)
    for key in ("imageMirrorPassword", "metricsPassword"):
        project.pulumi("config", "set", "--secret", key, stdin="other-hunter2")
    patch = {"target": {"kind": "Deployment"}, "patch": {"spec": {"revisionHistoryLimit": 3}}}
    project.configure(
        imageMirror="images.example.com/airm",
        imageMirrorUsername="robot",
        policy={"labels": {"team": "ml"}, "defaultRequests": {"cpu": "10m"}, "networkPolicies": True},
        metrics={"store": "built-in", "remoteWriteUrl": "", "queryUrl": sandbox.proxy},
        components={"kueue": {"patches": [patch]}},
    )
    project.up()
    wait_for_gpu_pods(project)
    kinds = "deployments,daemonsets,statefulsets,services,deviceconfigs"
    objects, releases, templates = project.uids(kinds, "-A"), project.releases(), pod_templates(project)
    pods = undisturbed_pods(project)

    project.check_out(ROOT)
    assert {change.split()[0] for change in project.changes()} <= {"create", "update"}
    # KServe's new pod is not ready for 30 s, so the old one answers the webhook calls that Helm's patches cause.
    project.kubectl("annotate", "nodes", "--all", f"{START_SECONDS}=10")
    project.up()
    project.kubectl("annotate", "nodes", "--all", f"{START_SECONDS}-")
    rows = listed_since("0.3.0", "with a secret proxy", "if changed by the stack")
    assert upgraded(project, releases) == rows.keys()
    assert restarted(project, templates) == listed_as_restarted(rows, templates)
    assert objects.items() <= project.uids(kinds, "-A").items()
    assert undisturbed_pods(project) == pods
    project.diff(status=0)

    assert project.environment("kube-amd-gpu", "amd-gpu-operator-kmm-controller")["HTTPS_PROXY"] == PROXY
    assert project.environment("cert-manager", "cert-manager")["https_proxy"] == PROXY
    assert "hunter2" not in str(pod_templates(project)) + project.export() + project.transcript


@pytest.mark.full
def test_a_stack_from_0_2_0_and_the_two_upgrades(checkout_of, sandbox, mirror, tmp_path):
    project = Project(tmp_path / "project", sandbox)
    project.check_out(checkout_of("0.2.0"))
    project.init(mirror)
    # That release cannot install the default versions of these two.
    project.configure(components={"kaiwo": {"version": "v0.2.0-rc12"}, "aimEngine": {"version": "0.2.2"}})
    project.up()
    secret = project.get("secret", "airm-rabbitmq-common-vhost-user", "-n", "airm")
    project.kubectl("apply", "-f", "-", stdin=manifests.dump(secret))
    project.refresh()
    assert secret["data"]["password"] in project.export()
    spec = {"secretStoreRef": {"name": "vault"}, "dataFrom": [{"extract": {"key": "db"}}]}
    external_secret = manifest("external-secrets.io/v1beta1", "ExternalSecret", "db", "team", spec=spec)
    project.apply(manifest("v1", "Namespace", "team"), external_secret)
    running, outputs = project.uids("deployments,deviceconfigs,externalsecrets", "-A"), project.outputs()
    wait_for_gpu_pods(project)
    releases, pods = project.releases(), undisturbed_pods(project)

    project.check_out(ROOT)
    assert {change.split()[0] for change in project.changes()} <= {"create", "update"}
    announced = project.diff()
    assert announced["drift"] == set()
    assert "external-secrets" in str(announced["restarts"])
    project.up()
    project.diff(status=0)
    stored = project.outputs() | project.record()
    del outputs["gpuDriver"]  # Nothing reads it any more.
    assert merge(stored, outputs) == stored
    assert project.changes() == set()
    assert upgraded(project, releases) == listed_since("0.2.0").keys()
    assert undisturbed_pods(project) == pods
    assert secret["data"]["password"] not in project.export()

    project.configure(components={"externalSecrets": {"version": "0.19.2"}, "gpuOperator": {"version": "v1.5.1"}})
    project.follow("one-way")
    assert {change.split()[0] for change in project.changes()} == {"update"}
    project.up()
    releases = project.releases()
    assert releases["external-secrets"]["chart"] == "external-secrets-0.19.2"
    assert releases["amd-gpu-operator"]["chart"] == "gpu-operator-charts-v1.5.1"
    assert served(project, "externalsecrets.external-secrets.io") == ["v1"]
    assert served(project, "remediationworkflowstatuses.amd.com") == ["v1alpha1"]
    assert project.get("crd", "workflows.argoproj.io") is None
    spec = project.get("deviceconfig", "gpu-operator", "-n", "kube-amd-gpu")["spec"]
    assert spec["devicePlugin"]["enableDevicePlugin"] is True
    assert spec["metricsExporter"]["image"].endswith(":v1.5.1")
    assert (
        running.items()
        <= project.uids("deployments,deviceconfigs,externalsecrets.v1.external-secrets.io", "-A").items()
    )

    project.configure(components={"externalSecrets": {"version": "0.15.1"}})
    assert found(project.findings(status=1), "stop", "stored-version-newer", "0.15.1")


def test_a_lone_component_of_0_2_0_keeps_its_part_and_destroys_no_other(checkout_of, project, mirror, tmp_path):
    helm_install(project, mirror, PARTS["certManager"], "--set=crds.enabled=true")
    released = {"PYTHONPATH": str(checkout_of("0.2.0"))}
    intruder = own_program(tmp_path / "intruder", project.sandbox, mirror, "CertManager('certs', cluster)")
    intruder.up(env=released, status=None)
    assert "certManager" in project.get("configmap", "airm-connect", "-n", "kube-system")["data"]
    intruder.destroy()
    assert project.releases().keys() == {"cert-manager"}

    program = intruder.folder / "__main__.py"
    program.write_text(program.read_text().replace("CertManager", "ExternalSecrets"))
    intruder.up(env=released)
    intruder.up()
    intruder.destroy()
    assert project.releases().keys() == {"cert-manager"}
