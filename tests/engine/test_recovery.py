"""After a run that failed or was killed, the next one completes."""

import subprocess
from contextlib import suppress

from tests.engine.harness import eventually


def unpullable(project, image):
    project.kubectl("annotate", "nodes", "--all", "--overwrite", f"sandbox.airm-connect/unpullable={image}")


def statuses(project):
    return {name: release["status"] for name, release in project.releases().items()}


def test_a_timeout_a_refresh_and_then_up(project):
    project.only("externalSecrets", "kuberay")
    project.configure(components={"kuberay": {"timeoutSeconds": 12}})
    unpullable(project, "kuberay")
    output = project.up(status=None)
    assert "KubeRay is waiting for pod kuberay-system/kuberay-operator-" in output
    assert "ImagePullBackOff" in output

    project.refresh()
    project.up(status=None)
    assert statuses(project)["kuberay-operator"] == "failed"

    project.refresh()
    unpullable(project, "")
    project.up()
    assert statuses(project) == {"external-secrets": "deployed", "kuberay-operator": "deployed"}
    assert project.changes() == set()

    project.run("helm", "uninstall", "kuberay-operator", "-n", "kuberay-system")
    assert "Its Helm release is gone" in project.up()
    assert statuses(project)["kuberay-operator"] == "deployed"
    assert project.changes() == set()


def test_a_killed_up(project):
    import psutil

    unpullable(project, "kserve-controller")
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
    unpullable(project, "")

    assert "pulumi cancel" in project.up(status=None)
    project.pulumi("cancel", "--yes")
    assert "Helm calls its release pending-install" in project.up()
    assert set(statuses(project).values()) == {"deployed"}
    assert len(statuses(project)) == 9
    assert project.changes() == set()
