"""The guards against the wrong cluster and a second stack, and the ways past them."""

import re
import shutil

import pytest
import yaml

from tests.engine.harness import Project


@pytest.fixture
def connected(project):
    project.only("certManager", "gpuOperator")
    project.up()
    return project


def way_past(output):
    """The environment and the flags of the command that a refusal names."""
    name, value, flags = re.search(r"`(AIRM_\w+)=(\S+) pulumi up([^`]*)`", output).groups()
    return {name: value}, flags.split()


def test_a_swapped_context(connected, new_sandbox, tmp_path):
    resources = connected.export().count('"urn"')
    with new_sandbox() as other:
        swapped = {"KUBECONFIG": str(other.kubeconfig)}
        for command in (("refresh", "--yes"), ("destroy", "--yes"), ("up", "--yes")):
            output = connected.pulumi(*command, env=swapped, status=None)
            assert "but this stack belongs to cluster" in output
        assert connected.export().count('"urn"') == resources
        assert connected.kubectl("get", "deployments", "-A", env=swapped) == ""

        # Another address, CA bundle and token for the same cluster.
        server = yaml.safe_load(connected.sandbox.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        (tmp_path / "bundle").write_bytes(
            b"".join((each.folder / "ca.crt").read_bytes() for each in (other, connected.sandbox))
        )
        renewed = connected.kubeconfig_with(
            "renewed",
            server=server.replace("127.0.0.1", "localhost"),
            authority=str(tmp_path / "bundle"),
            token=connected.token_for("cluster-admin"),
        )
        assert connected.changes(env=renewed) == set()

        # The cluster really was rebuilt.
        rebind, flags = way_past(output)
        connected.pulumi("up", "--yes", *flags, env=swapped | rebind)
        connected.env |= swapped
        assert {each["status"] for each in connected.releases().values()} == {"deployed"}
        assert connected.get("deviceconfig", "gpu-operator", "-n", "kube-amd-gpu")
        assert connected.changes() == set()


def test_a_second_stack_and_a_lost_state(connected, mirror, tmp_path):
    second = Project(tmp_path / "second", connected.sandbox, "second").init(mirror)
    assert "Stack organization/airm-connect/prod has connected this cluster" in second.up(status=None)

    # The same name with an empty state.
    (tmp_path / "backend").mkdir()
    lost = Project(tmp_path / "lost", connected.sandbox)
    lost.env["PULUMI_BACKEND_URL"] = (tmp_path / "backend").as_uri()
    shutil.copy(connected.stack_file, lost.stack_file)
    lost.pulumi("stack", "init")
    reclaim, _ = way_past(lost.pulumi("preview", status=None))
    assert way_past(" ".join(map(str, lost.findings(status=1))))[0] == reclaim
    running = lost.uids("deployments,deviceconfigs", "-A")
    lost.up(env=reclaim)
    assert lost.uids("deployments,deviceconfigs", "-A") == running
    assert {each["status"] for each in lost.releases().values()} == {"deployed"}
    assert lost.changes() == set()

    # The old state can no longer do harm.
    assert "pulumi stack rm --force" in connected.destroy(status=None)
    assert lost.uids("deployments,deviceconfigs", "-A") == running


def test_a_kubeconfig_in_the_stack_needs_none_on_the_machine_and_stays_secret(project):
    content = project.sandbox.kubeconfig.read_text()
    project.only("kuberay")
    project.pulumi("config", "set", "--secret", "kubernetes:kubeconfig", stdin=content)
    project.up(env={"KUBECONFIG": "missing"})
    assert project.releases().keys() == {"kuberay-operator"}
    assert yaml.safe_load(content)["users"][0]["user"]["token"] not in project.export() + project.transcript
    project.destroy(env={"KUBECONFIG": "missing"})
    assert project.releases() == {}


@pytest.mark.full
def test_the_way_back_from_a_refresh_of_the_wrong_cluster(connected, new_sandbox):
    running, urns = connected.uids("deployments,deviceconfigs", "-A"), connected.export().count('"urn"')
    with new_sandbox() as other:
        output = connected.refresh(env={"KUBECONFIG": str(other.kubeconfig)}, status=None)
    reclaim, _ = way_past(output.partition("skipped its preview")[2])
    connected.up(env=reclaim)
    assert connected.uids("deployments,deviceconfigs", "-A") == running
    assert connected.export().count('"urn"') == urns
    assert connected.changes() == set()


def test_a_renamed_stack_upgrades_no_release(connected):
    releases = connected.releases()
    connected.pulumi("stack", "rename", "renamed")
    connected.stack = "renamed"
    connected.up()
    assert connected.releases() == releases
    assert connected.changes() == set()
