"""The sandbox must be able to fail, or the other tests would prove nothing about order."""

import pytest

from airm_connect.kube.manifests import manifest
from airm_connect.parts.registry import PARTS
from tests.engine.harness import eventually, helm_install


def waiting_reasons(project, namespace):
    statuses = [
        status for pod in project.get("pods", "-n", namespace) for status in pod["status"].get("containerStatuses", ())
    ]
    return {status["state"].get("waiting", {}).get("reason") for status in statuses}


@pytest.mark.full
def test_an_install_in_the_wrong_order_fails(project, mirror):
    assert "cert-manager.io" in helm_install(project, mirror, PARTS["agent"], status=None)

    assert "deadline exceeded" in helm_install(project, mirror, PARTS["kaiwo"], "--timeout=5s", status=None)
    eventually(lambda: waiting_reasons(project, "kaiwo-system") == {"CrashLoopBackOff"})

    helm_install(project, mirror, PARTS["certManager"], "--set=crds.enabled=true")
    helm_install(project, mirror, PARTS["agent"], "--timeout=3s", status=None)
    eventually(lambda: "CreateContainerConfigError" in waiting_reasons(project, "airm"))

    def certificate(name):
        return manifest(
            "cert-manager.io/v1", "Certificate", name, spec={"secretName": name, "issuerRef": {"name": "x"}}
        )

    def stop(deployment):
        project.kubectl("delete", "deployment", deployment, "-n", "cert-manager", "--cascade=foreground")

    project.apply(certificate("issued"))
    eventually(lambda: project.get("secret", "issued"))
    stop("cert-manager")
    project.apply(certificate("not-issued"))
    stop("cert-manager-webhook")
    assert "failed calling webhook" in project.apply(certificate("refused"), status=None)
    assert project.get("secret", "not-issued") is None
