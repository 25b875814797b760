"""After a run that failed or was killed, the next one completes."""

import json
import re
import subprocess
from contextlib import suppress

import pytest

from tests.engine.harness import eventually
from tests.support import ROOT, found


def statuses(project):
    return {name: release["status"] for name, release in project.releases().items()}


@pytest.mark.full
def test_a_timeout_a_refresh_and_then_up(project):
    project.only("externalSecrets", "kuberay")
    project.configure(components={"kuberay": {"timeoutSeconds": 12}})
    project.unpullable("kuberay")
    output = project.up(status=None)
    assert "KubeRay is waiting for pod kuberay-system/kuberay-operator-" in output
    assert "ImagePullBackOff" in output

    project.refresh()
    project.up(status=None)
    assert statuses(project)["kuberay-operator"] == "failed"

    project.refresh()
    project.unpullable("")
    project.up()
    assert statuses(project) == {"external-secrets": "deployed", "kuberay-operator": "deployed"}
    assert project.changes() == set()

    project.run("helm", "uninstall", "kuberay-operator", "-n", "kuberay-system")
    assert "Its Helm release is gone" in project.up()
    assert statuses(project)["kuberay-operator"] == "deployed"
    assert project.changes() == set()


def test_a_killed_up(project):
    import psutil

    def deployment():
        return json.loads(project.run("pulumi", "stack", "export", "--show-secrets", "-s", "prod").stdout)["deployment"]

    project.unpullable("kserve-controller")
    command = ["pulumi", "up", "--yes", "--skip-preview", "--stack", project.stack]
    with subprocess.Popen(command, cwd=project.folder, env=project.env, stdout=subprocess.DEVNULL) as up:
        try:
            eventually(lambda: statuses(project).get("kserve") == "pending-install", "KServe's install to start")
        finally:
            # Plugins lead process groups of their own.
            parent = psutil.Process(up.pid)
            for process in [parent, *parent.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    project.unpullable("")

    # Pulumi's local backend rewrites this file in place, so some kills leave it empty.
    [attributes] = project.sandbox.folder.glob(".pulumi/stacks/*/prod.json.attrs")
    attributes.write_text("")
    assert "failed to load checkpoint: EOF" in project.up(status=None)
    [advised] = re.findall("(?m)^find .*", (ROOT / "docs/guides/upgrade-and-removal.md").read_text())
    project.run("bash", "-ec", advised, env={"HOME": str(project.sandbox.folder)})

    assert "pulumi cancel" in project.up(status=None)
    project.pulumi("cancel", "--yes")
    output = project.up()
    assert "Helm calls its release pending-install" in output
    before = deployment()
    project.run("bash", "-ec", re.search("pulumi stack export .*", output)[0])
    assert before["pending_operations"] and deployment()["resources"] == before["resources"]
    assert "pending" not in project.up()
    assert set(statuses(project).values()) == {"deployed"}
    assert len(statuses(project)) == 9
    assert project.changes() == set()


@pytest.mark.parametrize(
    ("key", "image"), [("kuberay", "kuberay"), pytest.param("appwrapper", "appwrapper", marks=pytest.mark.full)]
)
def test_a_part_whose_first_install_timed_out_can_become_external(project, key, image):
    project.only(key)
    project.configure(components={key: {"timeoutSeconds": 5}})
    project.unpullable(image)
    project.up(status=None)
    project.configure(components={key: {"mode": "external"}})
    assert "Its first install never finished, and this run removes it" in project.up()
    assert project.releases() == {}
    assert [each["metadata"]["name"] for each in project.get("deployments", "-A")] == ["airm-metrics-forwarder"]


@pytest.mark.full
def test_every_namespace_is_deleted_and_up_puts_it_all_back(project):
    project.up()
    kinds = "deployments,deviceconfigs,roles,rolebindings,serviceaccounts,services"
    before = project.uids(kinds, "-A").keys()
    eventually(lambda: project.get("namespace", "aim-system")["metadata"].get("finalizers"))
    namespaces = [each["metadata"]["name"] for each in project.get("namespaces", "-l", "app.kubernetes.io/managed-by")]
    assert {"airm", "aim-system", "kube-amd-gpu", "kueue-system", "appwrapper-system", "airm-metrics"} <= {*namespaces}
    # With these two gone first, nothing lets go of its finalizers.
    for namespace in ("airm", "kube-amd-gpu"):
        project.kubectl("delete", "deployments", "--all", "-n", namespace, "--cascade=foreground")
    project.kubectl("delete", "namespaces", *namespaces, "--wait=false")
    eventually(lambda: found(project.findings(status=1), "warn", "api-service-down", "kueue"))

    project.follow("terminating")
    project.kubectl("wait", "namespaces", "-l", "app.kubernetes.io/managed-by", "--for=delete", "--timeout=300s")
    project.up()
    eventually(lambda: project.uids(kinds, "-A").keys() == before)
    assert set(statuses(project).values()) == {"deployed"}
    assert project.changes() == set()
