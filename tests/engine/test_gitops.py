"""Exports on the sandbox: under the real Flux, and in Argo CD's waves with `kubectl`."""

import json
import re
import shutil
from itertools import groupby

import pytest

from airm_connect.kube import manifests
from airm_connect.kube.manifests import dig, manifest
from airm_connect.parts.registry import PARTS
from tests.contract.upstream import CONTRACTS
from tests.engine import faulty
from tests.engine import flux as controller
from tests.engine.harness import Project, eventually, has, helm_install
from tests.support import CLUSTER_ID, PASSWORD

pytestmark = pytest.mark.shared
REPO = "--repo=https://git.example.com/fleet.git"


def without_backend(folder, sandbox, mirror, **keys):
    """A stack file that Pulumi has never seen, with no secret in it."""
    from airm_connect.sandbox import demo

    project = Project(folder, sandbox)
    project.stack_file.write_text("config: {}")
    project.configure(**{"kubernetes:context": "sandbox"}, **demo.chart_settings(mirror), clusterName="gpu-prod")
    project.configure(**{"rabbitmqHost": "amqp://broker.example.com"} | keys)
    project.env["PULUMI_BACKEND_URL"] = "none://"
    return project


def make_secrets(project, folder, **values):
    """From the templates in the export's README."""
    secrets = manifests.parse(re.search(r"```yaml\n(.*?)```", (folder / "README.md").read_text(), re.S)[1])
    for secret in secrets:
        secret["stringData"] |= values[secret["metadata"]["name"]]
    project.kubectl("apply", "--server-side", "-k", folder / "steps" / "base")
    project.apply(*secrets)


@pytest.fixture(scope="module")
def flux(new_sandbox, mirror, tmp_path_factory):
    """The tests are this cluster's life, in order."""
    import bcrypt

    from airm_connect.sandbox import rabbitmq

    scratch = tmp_path_factory.mktemp("flux")
    with new_sandbox() as sandbox:
        port = rabbitmq.start(sandbox.folder / "broker", CLUSTER_ID, PASSWORD)
        metrics = {
            "store": "built-in",
            "builtIn": {"serviceType": "NodePort"},
            "queryUrl": sandbox.proxy,
            "scrapeIntervalSeconds": 5,
        }
        project = without_backend(
            scratch / "project", sandbox, mirror, rabbitmqHost=f"127.0.0.1:{port}", metrics=metrics, waive=["airm"]
        )
        with controller.running(project, scratch / "repository", scratch / "controller") as flux:
            flux.export = flux.repository / "clusters" / "prod"
            project.cli("export", "--format=flux", REPO, "--path=clusters/prod", flux.export)
            users = {"basic_auth_users": {"airm": bcrypt.hashpw(b"hunter2", bcrypt.gensalt(4)).decode()}}
            secrets = {
                "airm-rabbitmq-common-vhost-user": {"username": CLUSTER_ID, "password": PASSWORD},
                "airm-metrics-forwarder": {"password": "hunter2"},
                "airm-metrics-store": {"web.yaml": manifests.dump(users)},
            }
            make_secrets(project, flux.export, **secrets)
            project.kubectl("apply", "-k", flux.export)
            flux.push()
            yield flux


@pytest.mark.full
@pytest.mark.needs("kustomize-controller", "rabbitmq")
def test_flux_connects_an_empty_cluster_at_the_first_try(flux):
    report = json.loads(flux.project.cli("verify", "--wait=120", "--strict", "--json").stdout)
    assert report["verdict"] == "unconfirmed"
    assert [row["name"] for row in report["rows"] if row["status"] != "pass"] == ["airm"]
    assert flux.project.get("deployments", "-n", "default") == []
    assert flux.project.get("jobs", "-n", "cert-manager") == []


@pytest.mark.full
@pytest.mark.needs("kustomize-controller", "rabbitmq")
def test_a_second_reconcile_export_and_diff_change_nothing(flux):
    project = flux.project
    for secret in project.get("secrets", "-A", "-l", "kustomize.toolkit.fluxcd.io/name"):
        where = (secret["metadata"]["name"], "-n", secret["metadata"]["namespace"])
        project.kubectl(
            "patch",
            "secret",
            *where,
            "--field-manager=its-controller",
            "-p",
            '{"stringData": {"tls.crt": "as its controller would"}}',
        )
    seen = len(flux.log())
    (flux.repository / "unrelated").touch()
    flux.push()
    applied = [entry["output"] for entry in flux.log()[seen:] if "output" in entry]
    assert {action for output in applied for action in output.values()} == {"unchanged"}

    project.diff(status=0)
    assert "0 files changed" in project.cli("export", flux.export).stdout
    project.cli("export", "--check", flux.export, env={"KUBECONFIG": "none"})


@pytest.mark.full
@pytest.mark.needs("kustomize-controller", "rabbitmq")
def test_pulumi_and_repair_refuse_the_cluster(flux, mirror, tmp_path):
    other = Project(tmp_path / "other", flux.project.sandbox).init(mirror)
    uid = other.get("namespace", "kube-system")["metadata"]["uid"]
    assert "managed from Git, by the export of stack prod" in other.up(status=None, env={"AIRM_RECLAIM": uid})
    assert "managed from Git" in flux.project.cli("repair", "--yes", status=1).stderr


@pytest.mark.full
@pytest.mark.needs("kustomize-controller", "rabbitmq")
def test_verify_finds_an_exports_drift_when_asked_to_fail_on_it(flux):
    project, operator = flux.project, ("deployment/kuberay-operator", "-n", "kuberay-system")
    project.cli("verify", "--fail-on-drift")
    project.kubectl("set", "image", *operator, "*=example.com/other:v1")
    rows = json.loads(project.cli("verify", "--fail-on-drift", "--json", status=1).stdout)["rows"]
    assert [(row["name"], each["evidence"]) for row in rows for each in row["results"] if each["code"] == "drift"] == [
        ("kaiwo", "Not as exported: Deployment kuberay-system/kuberay-operator")
    ]
    assert "Pass --stack" in project.cli("verify", "--fail-on-drift", "--context=sandbox", status=2).stderr
    (flux.repository / "again").touch()
    flux.push()
    project.cli("verify", "--fail-on-drift")


@pytest.mark.full
@pytest.mark.needs("kustomize-controller", "rabbitmq")
def test_verify_still_reports_when_it_cannot_compare_an_export(flux):
    with faulty.gateway(flux.project.sandbox) as gateway:
        gateway.choose = lambda request: "no route" if re.search("deployments/kuberay.*dryRun", request.path) else None
        env = flux.project.kubeconfig_with("through-gateway", server=gateway.url)
        done = flux.project.cli("verify", "--fail-on-drift", "--timeout=8", "--json", status=1, env=env)
    report = json.loads(done.stdout)
    assert has([each["evidence"] for row in report["rows"] for each in row["results"]], "No part was compared")
    assert not report["connected"]
    assert gateway.faults["no route"] < 10, "The pauses between all ten tries do not fit into the timeout."


@pytest.mark.full
@pytest.mark.needs("kustomize-controller", "rabbitmq")
def test_diff_tells_drift_from_an_upgrade_which_then_goes_through(flux):
    project, config = flux.project, ("deviceconfig", "gpu-operator", "-n", "kube-amd-gpu")
    uid = project.get(*config)["metadata"]["uid"]
    project.kubectl("set", "image", "deployment/kuberay-operator", "*=example.com/other:v1", "-n", "kuberay-system")
    project.configure(components={"gpuOperator": {"version": "v1.5.1"}}, metrics={"forwarder": "none"})
    report = project.diff()
    assert has(report["drift"], "Deployment kuberay-system/kuberay-operator", "image")
    assert has(report["pending"], "change DeviceConfig kube-amd-gpu/gpu-operator")
    assert "delete Deployment airm-metrics/airm-metrics-forwarder" in report["pending"]
    project.cli("export", "--check", flux.export, status=1)

    assert "Upgrade from v1.4.1 to v1.5.1" in project.cli("export", flux.export, env={"COLUMNS": "200"}).stdout
    flux.push()
    assert project.get(*config)["metadata"]["uid"] == uid
    assert project.get(*config)["spec"]["metricsExporter"]["image"].endswith(":v1.5.1")
    assert project.get("crd", "remediationworkflowstatuses.amd.com")
    project.diff(status=0)


@pytest.mark.full
@pytest.mark.needs("kustomize-controller", "rabbitmq")
def test_removal_by_the_readme_keeps_what_users_made_and_pulumi_can_follow(flux, mirror, tmp_path):
    project = flux.project
    certificate = {"secretName": "web", "dnsNames": ["web.example"], "issuerRef": {"name": "ca"}}
    project.apply(
        manifest("v1", "Namespace", "team"),
        manifest("v1", "ConfigMap", "theirs", "kserve-system"),
        manifest("cert-manager.io/v1", "Certificate", "web", "team", spec=certificate),
        manifest("kaiwo.silogen.ai/v1alpha1", "KaiwoJob", "train", "team", spec={"image": "x"}),
    )
    eventually(lambda: project.get("namespace", "team")["metadata"].get("finalizers"))
    before = project.uids("certificates,kaiwojobs", "-n", "team") | project.uids("crds,namespaces")
    assert "still has this cluster" in project.run(project.command, "clean-up", "--context=sandbox", status=1).stderr

    commands = re.search(r"```sh\n(.*?)```", (flux.export / "README.md").read_text(), re.S)[1]
    script = ("bash", "-c", commands.replace("CONTEXT", "sandbox"))
    refusal = project.run(*script, status=1).stdout
    assert project.get("deviceconfigs", "-A")
    project.run(*script, env={"AIRM_ACCEPT": re.search(r"AIRM_ACCEPT=(\S+)", refusal)[1]})
    assert project.get("deployments", "-A") == []
    assert project.uids("certificates,kaiwojobs", "-n", "team") | project.uids("crds,namespaces") == before
    assert project.get("configmap", "theirs", "-n", "kserve-system")
    assert [each["metadata"]["name"] for each in project.get("namespaces") if each["metadata"].get("finalizers")] == []

    after = Project(tmp_path / "after", project.sandbox, "after").init(mirror)
    after.only("certManager", "kuberay", "gatewayApi")
    after.up()
    assert {after.outputs()["parts"][key]["owner"] for key in ("certManager", "gatewayApi")} == {"this stack"}
    assert after.changes() == set()


def wave(obj):
    return int(obj["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"])


def test_argo_cds_waves_on_a_cluster_that_is_in_use(sandbox, mirror, tmp_path):
    project, folder = without_backend(tmp_path / "project", sandbox, mirror), tmp_path / "prod"
    project.only("certManager", "gpuOperator", "kueue", "kuberay", "appwrapper", "kaiwo", "kserve")
    helm_install(project, mirror, PARTS["certManager"], "--set=crds.enabled=true")
    helm_install(project, mirror, PARTS["kueue"])
    flavour = manifest("kueue.x-k8s.io/v1beta1", "ResourceFlavor", "research")
    project.apply(manifest("v1", "Namespace", "kserve-system"), manifest("v1", "Namespace", "argocd"), flavour)
    project.configure(components={"kueue": {"mode": "external"}})

    refusal = project.cli("export", "--format=argocd", REPO, folder, status=1).stdout
    assert ("ResourceFlavor research" in refusal, "pulumi" in refusal, folder.exists()) == (True, False, False)
    project.configure(accept=re.search(r"airm-connect:accept: (\S+)", refusal)[1])
    project.cli("export", "--format=argocd", REPO, folder)
    assert not (folder / "steps" / "cert-manager").exists()
    assert not (folder / "steps" / "base" / "namespace-kserve-system.yaml").exists()

    project.apply(*manifests.parse((CONTRACTS / "gitops" / "argo-application.yaml").read_bytes()))
    project.kubectl("apply", "--validate=strict", "-k", folder)

    objects = sorted(manifests.parse(project.kubectl("kustomize", folder / "steps")), key=wave)
    for _, group in groupby(objects, wave):
        project.apply(*(applied := list(group)), manager="argocd-controller")
        for obj in (obj for obj in applied if obj["kind"] == "Deployment"):
            where = (f"deployment/{obj['metadata']['name']}", "-n", obj["metadata"]["namespace"])
            project.kubectl("rollout", "status", *where, "--timeout=120s")
    assert {wave(obj) for obj in objects if obj["kind"] == "DaemonSet"} == {wave(objects[-1])}
    eventually(lambda: all(dig(node, "status", "allocatable", "amd.com/gpu") == "8" for node in project.get("nodes")))

    # Its own parts stay its own, even when the folder has to be made anew.
    before = (folder / "steps" / "kustomization.yaml").read_text()
    shutil.rmtree(folder)
    project.cli("export", "--format=argocd", REPO, folder)
    assert (folder / "steps" / "kustomization.yaml").read_text() == before
