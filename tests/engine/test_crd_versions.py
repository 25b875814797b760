"""A change of CRDs is judged by what the cluster has stored, whatever the last run's outputs say."""

import pytest

from airm_connect.kube.manifests import manifest
from airm_connect.parts.registry import PARTS
from tests.engine.harness import crds_of, has
from tests.support import found


def test_external_secrets_cannot_go_back_after_a_failed_upgrade_or_a_destroy(project):
    def set_version(version, seconds=600):
        project.configure(components={"externalSecrets": {"version": version, "timeoutSeconds": seconds}})

    project.only("externalSecrets")
    project.up()
    project.unpullable("v0.19.2")
    set_version("0.19.2", seconds=10)
    project.follow("one-way")
    project.up(status=None)
    assert project.outputs()["parts"]["externalSecrets"]["version"] == "0.15.1"
    set_version("0.15.1")
    assert found(
        project.findings(status=1), "stop", "stored-version-newer", "components.externalSecrets.version", "0.19.2"
    )

    project.unpullable("")
    set_version("0.19.2")
    project.up()
    project.destroy()
    set_version("")
    assert found(
        project.findings(status=1), "stop", "stored-version-newer", "components.externalSecrets.version", "0.19.2"
    )


@pytest.mark.full
def test_a_preview_that_may_not_get_crds_says_what_it_could_not_check(project):
    project.only("externalSecrets")
    project.up()
    project.configure(components={"externalSecrets": {"version": "0.19.2"}})
    rules = [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["*"], "verbs": ["get"]},
    ]
    project.apply(manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "lister", rules=rules))
    lister = project.kubeconfig_with("lister", token=project.token_for("lister"))
    preview = project.pulumi("preview", env=lister).splitlines()
    assert has(preview, "Not checked", 'cannot get resource "customresourcedefinitions"')


@pytest.mark.full
def test_kueue_moves_to_0_14_by_the_printed_steps(project, stand_ins):
    """On the stand-ins: no mirror of the real charts holds 0.14."""
    project.only("kueue")
    project.configure(chartMirror=str(stand_ins))
    project.up()
    project.apply(manifest("kueue.x-k8s.io/v1alpha1", "Topology", "racks", spec={}))
    project.configure(components={"kueue": {"version": "0.14.0"}})
    assert "stored as topologies.kueue.x-k8s.io (v1alpha1)" in project.up(status=None)
    project.follow("stored-version-gone")
    project.up()
    saved = (project.folder / "saved-topologies.kueue.x-k8s.io.yaml").read_text()
    project.kubectl("create", "-f", "-", stdin=saved.replace("v1alpha1", "v1beta1"))
    assert project.get("topologies.v1beta1.kueue.x-k8s.io", "racks")

    project.kubectl("set", "image", "deployment/kueue-controller-manager", "*=kueue:v0.15.0", "-n", "kueue-system")
    assert found(project.findings("--destroy", status=1), "warn", "kueue-conversion")


def test_objects_in_a_version_that_goes_are_stored_again_by_the_printed_steps(project, mirror):
    project.only("kuberay")
    [crd] = [each for each in crds_of(mirror, PARTS["kuberay"]) if each["spec"]["names"]["kind"] == "RayJob"]
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for storage in ("v1beta9", "v1"):
        crd["spec"]["versions"] = [
            {"name": name, "served": True, "storage": name == storage, "schema": anything} for name in ("v1beta9", "v1")
        ]
        project.apply(crd)
        project.apply(manifest("ray.io/v1", "RayJob", f"in-{storage}", "default", spec={}))
    project.follow("stored-version-old")
    project.up()
    assert len(project.get("rayjobs")) == 2
