"""What a pull request gets: the objects that change, and the workflows' own commands."""

import json
import re
from pathlib import Path

import pytest
import requests.certs

from airm_connect.kube import manifests
from airm_connect.validation import load, rules
from tests.engine.harness import Project, run_job
from tests.support import CERTIFICATE, PASSWORD


def git(project, *arguments):
    return project.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments).stdout.strip()


@pytest.fixture(scope="module")
def committed(new_sandbox, mirror, tmp_path_factory):
    with new_sandbox() as sandbox:
        project = Project(tmp_path_factory.mktemp("review") / "project", sandbox).init(mirror)
        project.only("certManager", "gpuOperator", "kuberay", "agent")
        project.pulumi("config", "set", "--secret", "httpsProxy", stdin="http://me:hunter2@proxy:3128")
        (project.folder / "Pulumi.other.yaml").write_text(project.stack_file.read_text())
        git(project, "init", "--quiet")
        git(project, "add", "Pulumi.yaml", "Pulumi.prod.yaml", "Pulumi.other.yaml", "__main__.py")
        git(project, "commit", "--quiet", "--message=base")
        yield project


@pytest.fixture
def project(committed):
    git(committed, "checkout", "--", ".")
    return committed


def changed(project, *flags):
    text = project.cli("render", "--diff=HEAD", *flags, env={"KUBECONFIG": "none", "PULUMI_BACKEND_URL": "none"}).stdout
    assert not re.search(f"{PASSWORD}|hunter2", text)
    return set(re.findall(r"(?m)^(?:added|removed|changed) .*", text)), text


def test_an_unchanged_stack_shows_nothing(project):
    assert changed(project) == (set(), "")
    assert "is no commit" in project.cli("render", "--diff=nowhere", status=2).stderr


def test_a_renamed_cluster_shows_the_agent_the_exporter_and_the_forwarder(project):
    project.configure(clusterName="renamed")
    names, text = changed(project)
    assert {name.replace("airm/", "") for name in names} == {
        "changed ConfigMap kube-amd-gpu/gpu-config",
        "changed ConfigMap airm-metrics/airm-metrics-forwarder",
        "changed Deployment airm-metrics/airm-metrics-forwarder",
        "changed Deployment agent-agent",
        "changed Deployment airm-heartbeat-probe",
    }
    assert re.search(r"(?m)^-.*value: gpu-prod\n\+.*value: renamed$", text)
    assert "```diff\n" in changed(project, "--markdown")[1]


def test_a_version_bump_shows_exactly_what_render_prints_differently(project):
    def rendered():
        objects = manifests.parse(project.cli("render").stdout)
        return {f"{obj['kind']} {manifests.name_of(obj)}": obj for obj in objects}

    before = rendered()
    project.configure(components={"gpuOperator": {"version": "v1.5.1"}})
    after = rendered()
    names, text = changed(project)
    assert {name.partition(" ")[2] for name in names} == {
        key for key in before | after if before.get(key) != after.get(key)
    }
    assert "changed DeviceConfig kube-amd-gpu/gpu-operator" in names
    assert "added CustomResourceDefinition remediationworkflowstatuses.amd.com\nserves v1alpha1\n" in text
    assert "openAPIV3Schema" not in text


@pytest.mark.full
def test_off_is_refused_as_a_switch_and_its_repair_can_be_reviewed(project):
    key = "components.gpuOperator.values.kmm.enabled"
    project.pulumi("config", "set", "--path", key, "Off")
    project.pulumi("config", "rm", "httpsProxy")  # An export takes no secret proxy.
    for command in (["render"], ["diff"], ["export", "--format=flux", "--repo=https://git.example.com/a", "out"]):
        assert key in project.cli(*command, status=2).stderr
    assert key in project.up(status=None)

    git(project, "add", project.stack_file.name)
    broken = git(project, "commit-tree", git(project, "write-tree"), "-m", "broken")
    git(project, "reset", "--quiet")
    project.pulumi("config", "set", "--path", key, "false")
    assert key in project.cli("render", status=2).stderr
    project.stack_file.write_text(project.stack_file.read_text().replace('"false"', "false"))
    assert key in project.cli("render", f"--diff={broken}").stderr


def test_the_advice_on_an_overridden_version_makes_the_stack_follow_its_profile(project):
    profiles = "  profiles: {value: {fleet: {components: {gpuOperator: {version: v1.5.1}}}}}\n"
    settings = project.folder / "Pulumi.yaml"
    settings.write_text(settings.read_text() + profiles)
    project.configure(extends=["fleet"], components={"gpuOperator": {"version": "v1.4.1"}})
    [advice] = re.findall(
        "`(pulumi config rm .*?)`", str(list(rules.warnings(load.from_files(project.folder, "prod"))))
    )
    project.run(*advice.split(), env={"PULUMI_STACK": project.stack})
    assert load.from_files(project.folder, "prod").components.gpu_operator.version == "1.5.1"


def test_the_preview_workflow(project):
    assert run_job(project, "preview.yml", "stacks", {}) == "stacks=[]\n"
    project.configure(clusterName="renamed")
    assert run_job(project, "preview.yml", "stacks", {}) == 'stacks=["prod"]\n'

    def comment(kubeconfig, status=0, **env):
        run_job(project, "preview.yml", "review", {"KUBECONFIG_CONTENT": kubeconfig} | env, status)
        return run_job(project, "preview.yml", "summary", {"PULUMI_BACKEND_URL": "none"})

    assert "Not reviewed" in run_job(project, "preview.yml", "summary", {})
    without_secrets = comment("", PULUMI_BACKEND_URL="none")
    assert "gpu-config" in without_secrets
    assert "No preview, since the run has no cluster credentials" in without_secrets

    # The stack `other` is not in the backend, and its failure leaves the next stack's review alone.
    other = project.folder / "Pulumi.other.yaml"
    other.write_text(project.stack_file.read_text())
    previewed = comment(project.sandbox.kubeconfig.read_text(), 1, STACKS="other prod")
    assert "- **Failed**: `other`\n" in previewed
    assert re.search(r"would create these.\n# Objects: \w", previewed)
    assert "kubernetes:helm.sh/v3:Release" in project.transcript

    project.configure(clusterName="a.b")
    assert "clusterName: " in comment("", 1)
    (project.folder / "__main__.py").write_text("")
    assert json.loads(run_job(project, "preview.yml", "stacks", {}).removeprefix("stacks=")) == ["other", "prod"]


@pytest.mark.full
def test_a_systems_ca_bundle_works_from_a_file(sandbox, mirror, tmp_path):
    project = Project(tmp_path / "project", sandbox).init(mirror)
    project.only("externalSecrets")
    bundle = Path(requests.certs.where()).read_text(encoding="utf-8") + CERTIFICATE
    blocks = re.findall(r"(?s)-----BEGIN CERTIFICATE.*?END CERTIFICATE-----\n", bundle)
    project.configure(httpsProxy="proxy:3128", proxyCa=bundle)
    assert "proxyCa: " in project.cli("preflight", status=2).stderr

    file = project.folder / "site-cas.pem"
    file.write_text(bundle, encoding="utf-8")
    assert file.stat().st_size > 200_000
    project.configure(proxyCa=file.name, metrics={"ca": file.name, "remoteWriteUrl": "https://metrics.example.com/w"})
    project.cli("export", "--format=flux", "--repo=https://git.example.com/a", "out")
    exported = "".join(path.read_text() for path in (project.folder / "out").rglob("*.yaml"))
    project.up()
    live = project.get("configmap", "external-secrets-proxy-ca", "-n", "external-secrets")
    assert live["data"]["proxy-ca.pem"].split() == "".join(blocks).split()
    for output in (project.cli("render").stdout, exported, str(project.objects_in_state())):
        assert CERTIFICATE.splitlines()[1] in output
        assert file.name not in output
        assert str(project.folder) not in output
    assert file.name not in project.export()

    git(project, "init", "--quiet")
    git(project, "add", "Pulumi.yaml", "Pulumi.prod.yaml", file.name)
    git(project, "commit", "--quiet", "--message=base")
    assert changed(project) == (set(), "")
    file.write_text("".join(blocks[:-1]))
    names, text = changed(project)
    assert "changed ConfigMap external-secrets/external-secrets-proxy-ca" in names
    assert re.search(f"(?m)^- +{re.escape(CERTIFICATE.splitlines()[1])}$", text)
    assert json.loads(project.cli("fleet", "matrix", "--since=HEAD").stdout) == ["prod"]
