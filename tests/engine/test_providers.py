"""The dynamic providers, called as Pulumi calls them, on a real API server."""

import pytest

from airm_connect.cluster import marks
from airm_connect.cluster.identity import WrongCluster
from airm_connect.errors import ConnectError
from airm_connect.kube.client.api import CRDS, cluster_uid
from airm_connect.providers.base import GONE
from airm_connect.providers.claim import ClaimProvider
from airm_connect.providers.crds import CrdBundleProvider
from airm_connect.providers.namespace import NamespaceProvider
from airm_connect.providers.ownership import OwnershipProvider
from airm_connect.providers.seal import SealProvider


@pytest.fixture(scope="module")
def cluster(new_sandbox):
    with new_sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def api(cluster):
    api = cluster.api()
    api.delete(marks.PATH)
    return api


@pytest.fixture
def props(cluster):
    return lambda **more: {"context": "sandbox", "kubeconfig": str(cluster.kubeconfig), **more}


@pytest.fixture
def part(props):
    """As release 0.2.0 stored it, with Pulumi's floats."""
    return props(
        stack="o/p/prod",
        owner="token",
        part="kuberay",
        namespace="default",
        release="kuberay-operator",
        timeoutSeconds=60.0,
        retain=False,
        resume="",
        leftoverCrds=[],
    )


@pytest.mark.parametrize(
    ("olds", "news", "changes"),
    [
        ({"retain": False}, {"retain": True}, True),
        ({}, {"retain": False, "__provider": "another pickle"}, False),
        ({"leftoverCrds": ["a"]}, {"leftoverCrds": []}, False),
        ({"resume": "retry"}, {"resume": "retry"}, True),
        ({"resume": "retry"}, {"resume": ""}, False),
    ],
)
def test_what_counts_as_a_change(olds, news, changes):
    result = OwnershipProvider().diff("id", olds, news)
    assert (result.changes, result.replaces) == (changes, None)


def test_a_claim_keeps_a_second_stack_out_until_it_is_given_up(api, props):
    provider = ClaimProvider()
    made = provider.create(props(stack="o/p/prod"))
    assert marks.read(api)["claim"] == marks.Mark("o/p/prod", made.id, settled=False)
    with pytest.raises(WrongCluster, match="o/p/prod has connected"):
        provider.create(props(stack="o/p/other"))
    with pytest.raises(WrongCluster, match="belongs to cluster elsewhere"):
        provider.read(made.id, made.outs | {"clusterUid": "elsewhere"})
    provider.delete("someone else's token", made.outs)
    assert "claim" in marks.read(api)
    provider.delete(made.id, made.outs)
    assert api.get(marks.PATH) is None


def test_a_claim_whose_token_was_lost_is_taken_again_until_a_part_or_a_seal_rests_on_it(api, props, part):
    ClaimProvider().create(props(stack="o/p/prod"))
    token = ClaimProvider().create(props(stack="o/p/prod")).id
    assert marks.read(api)["claim"].owner == token
    SealProvider().create(props(owner=token, clusterUid=cluster_uid(api)))
    with pytest.raises(WrongCluster, match="o/p/prod has connected"):
        ClaimProvider().create(props(stack="o/p/prod"))


def test_a_seal_settles_the_stacks_marks_and_unsettles_them_before_a_destroy(api, props, part):
    token = ClaimProvider().create(props(stack="o/p/prod")).id
    OwnershipProvider().create(part | {"owner": token})
    marks.write(api, "kueue", marks.Mark("o/p/other", "other", settled=False))
    seal = props(owner=token, clusterUid=cluster_uid(api))
    SealProvider().create(seal)
    assert [marks.read(api)[key].settled for key in ("kuberay", "kueue")] == [True, False]
    SealProvider().delete("seal", seal)
    assert not marks.read(api)["kuberay"].settled


def test_ownership_gives_up_only_a_mark_that_is_still_its_own(api, part):
    stored = OwnershipProvider().create(part).outs
    assert marks.read(api)["kuberay"] == marks.Mark("o/p/prod", "token", "default", settled=False)
    OwnershipProvider().delete("kuberay", stored | {"owner": "an earlier token"})
    assert "kuberay" in marks.read(api)
    OwnershipProvider().delete("kuberay", stored)
    assert marks.read(api) == {}


def test_ownership_refuses_another_stacks_mark_and_allows_a_reclaim(api, part, monkeypatch):
    marks.write(api, "kuberay", marks.Mark("o/p/other", "o/p/other"))
    with pytest.raises(ConnectError, match="o/p/other has installed kuberay"):
        OwnershipProvider().create(part)
    monkeypatch.setenv("AIRM_RECLAIM", cluster_uid(api))
    assert OwnershipProvider().create(part).id == "kuberay"


def test_a_namespace_of_ours_gets_the_highest_level_and_another_stays_as_it_is(api, props):
    def level(name, wanted):
        NamespaceProvider().create(props(name=name, podSecurity=wanted))
        return api.get(f"/api/v1/namespaces/{name}")["metadata"]["labels"].get("pod-security.kubernetes.io/enforce")

    levels = [level("ours", wanted) for wanted in ("baseline", "privileged", "restricted")]
    assert levels == ["baseline", "privileged", "privileged"]
    assert level("default", "privileged") is None
    assert NamespaceProvider().read("gone", props(name="gone", podSecurity="baseline")) is GONE


def test_a_bundle_updates_its_own_crds_and_leftovers_but_not_someone_elses(api, props, stand_ins):
    def bundle(version, **more):
        file = str(stand_ins / f"gpu-operator-charts-{version}.tgz")
        return props(part="gpuOperator", file=file, digest="", namespace="a", timeoutSeconds=60.0, **more)

    def source(name):
        return api.metadata(f"{CRDS}/{name}").get("annotations", {}).get("airm-connect/source")

    provider, theirs = CrdBundleProvider(), "modules.kmm.sigs.x-k8s.io"
    stored = provider.create(bundle("v1.4.1", skippedGroups=["nfd.k8s-sigs.io"])).outs
    assert stored["names"] == ["deviceconfigs.amd.com", theirs, "nodemodulesconfigs.kmm.sigs.x-k8s.io"]
    api.patch(f"{CRDS}/{theirs}", {"metadata": {"managedFields": [{}]}})
    provider.update("id", stored, bundle("v1.5.1"))
    assert [source(name)[-10:] for name in ("deviceconfigs.amd.com", theirs)] == ["v1.5.1.tgz", "v1.4.1.tgz"]
    provider.update("id", stored, bundle("v1.5.1", leftoverCrds=[theirs]))
    assert source(theirs).endswith("v1.5.1.tgz")
    assert provider.read("id", stored | {"names": ["gone.example.com"]}) is GONE
