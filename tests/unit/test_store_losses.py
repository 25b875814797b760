"""The gate before the built-in store and the forwarder, on clusters that hold what an earlier run made."""

import re
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import SecretStr

from airm_connect.changes import rewrites
from airm_connect.changes.change_set import ChangeSet
from airm_connect.cluster.marks import Mark
from airm_connect.findings import consent as tokens
from airm_connect.kube import discovery
from airm_connect.kube.discovery import Resource
from airm_connect.kube.manifests import digest, label_of, manifest, merge, revealed
from airm_connect.parts import forwarder
from airm_connect.parts.forwarder import losses
from airm_connect.parts.kit.checks import Input
from airm_connect.parts.kit.context import Rewrite
from airm_connect.parts.kit.last_applied import LastApplied
from airm_connect.parts.kit.record import Facts, Record
from airm_connect.plan import installs
from airm_connect.plan.graph import object_key
from airm_connect.preflight import checks, removal
from airm_connect.preflight.inspection import Inspection
from tests.support import config, found, one
from tests.unit.views import consent, decide, view

STORE = "StatefulSet airm-metrics/airm-metrics-store"
CLAIMED = {"claim": Mark("prod", "token")}
KINDS = {
    "": "ServiceAccount ConfigMap Secret Service PersistentVolumeClaim",
    "apps": "Deployment StatefulSet",
    "rbac.authorization.k8s.io": "Role RoleBinding",
}
SERVED = []
for group, kinds in KINDS.items():
    SERVED += [Resource(group, "v1", f"{kind.lower()}s", kind, namespaced=True) for kind in kinds.split()]
ELSEWHERE = {"metrics": {"remoteWriteUrl": "https://store/api/v1/write"}}


def built_in(namespace="airm-metrics", **settings):
    metrics = {"store": "built-in", "namespace": namespace, "builtIn": {"serviceType": "NodePort"} | settings}
    return {"metrics": metrics, "metricsPassword": SecretStr("hunter2")}


def situation(keys, cluster=None, lone="", earlier=None):
    context = replace(installs.on_empty_cluster(config(**keys)), facts=Facts(lone_stack=lone))
    planned = installs.of(context, [forwarder.PART])
    previous = Record(steps=steps(earlier) if earlier else {})
    changes = ChangeSet(cluster or view(), LastApplied({}), context, parts=[forwarder.PART])
    return Inspection(
        context.config, context.decisions, context.facts, changes.view, planned, previous=previous, changes=changes
    )


def objects(keys, lone=""):
    return [obj for install in situation(keys, lone=lone).installs for obj in install.objects]


def steps(keys):
    return {object_key(obj): digest(obj) for obj in objects(keys)}


def stored(obj):
    """Return the object with the fields that the API server adds."""
    metadata = {"uid": label_of(obj), "managedFields": [{"manager": "pulumi-kubernetes-1a2b3c4d"}]}
    live = merge(deepcopy(revealed(obj)), {"metadata": metadata})
    for claim in live.get("spec", {}).get("volumeClaimTemplates", ()):
        claim |= {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "status": {"phase": "Pending"}}
        claim["spec"]["volumeMode"] = "Filesystem"
    return live


def holding(made, marked=CLAIMED):
    live = list(map(stored, made))
    slices = [
        {"metadata": {"namespace": obj["metadata"]["namespace"], "labels": {"kubernetes.io/service-name": name}}}
        for obj in live
        if obj["kind"] == "Service" and (name := obj["metadata"]["name"])
    ]
    paths = {discovery.resource_of(obj, SERVED).path_of(obj): obj for obj in live}
    return view(paths, served=SERVED, endpoint_slices=slices, marked=marked)


def gate(inspection, inputs=Input.CONFIG | Input.CLUSTER):
    results = checks.run(inspection, inputs).results
    findings = tokens.settle(results, (), "uid", tokens.in_stack("prod"))
    return [finding for finding in findings if finding.code != "kubernetes"]


def change(before, after):
    return gate(rewrites.in_cluster(situation(after, holding(objects(before)), earlier=before)))


@pytest.mark.parametrize(
    ("before", "after", "code", "names"),
    [
        (built_in(retentionDays=90), built_in(), "retention", ["90d", "15d"]),
        (built_in(), ELSEWHERE, "store", ["data-airm-metrics-store-0"]),
        (built_in(), {"metrics": {"forwarder": "none"}}, "store", []),
        (built_in(), built_in("moved"), "store", []),
        (built_in(), built_in(size="200Gi"), "store", ["100Gi", "200Gi"]),
        (built_in(), built_in(storageClass="fast"), "store", ["fast"]),
        (built_in(storageClass="fast"), built_in(), "store", ["fast"]),
    ],
)
def test_a_loss_stops_the_run_until_its_token_is_accepted(before, after, code, names):
    cluster, previous = holding(objects(before)), {"claim": "token", "steps": steps(before)}
    plan, findings = decide(cluster, previous, **after)
    assert plan.stops == found(findings, "stop", code, STORE, *names) != []
    accepted, findings = decide(cluster, previous, accept=consent(plan), **after)
    assert accepted.stops == []
    assert found(findings, "warn", code, STORE)


@pytest.mark.parametrize(
    "after", [built_in(), built_in(retentionDays=30), built_in(serviceAnnotations={"a": "b"}), built_in(size="100Gi")]
)
def test_a_harmless_change_needs_no_token(after):
    assert change(built_in(), after) == []


def test_a_token_does_not_cover_a_still_shorter_retention():
    [first], [second] = (change(built_in(retentionDays=90), built_in(retentionDays=days)) for days in (30, 10))
    assert first.token != second.token


@pytest.mark.parametrize(
    ("flag", "stops"),
    [("time=1y", True), ("time=2w2d", True), ("size=90GB", True), ("time=360h", False), ("time=9d", False)],
)
def test_repair_does_not_undo_a_longer_retention_unasked(flag, stops):
    applied = stored(one(objects(built_in()), "StatefulSet"))
    edited = deepcopy(applied)
    edited["spec"]["template"]["spec"]["containers"][0]["args"][-1] = f"--storage.tsdb.retention.{flag}"
    repair = replace(situation(ELSEWHERE), rewrites=lambda kind: [Rewrite(edited, applied)] * (kind == "StatefulSet"))
    assert bool(found(gate(repair, Input.CLUSTER), "stop", "retention", STORE)) is stops


def test_a_new_store_does_not_trim_the_volume_that_an_earlier_one_left():
    created = {"creationTimestamp": f"{datetime.now(UTC) - timedelta(days=60):%FT%TZ}"}
    claim = manifest("v1", "PersistentVolumeClaim", "data-airm-metrics-store-0", "airm-metrics")
    cluster = holding([merge(claim, {"metadata": created})])

    def run(keys, earlier):
        return gate(rewrites.in_cluster(situation(keys, cluster, earlier=earlier)))

    [stop] = found(run(built_in(), ELSEWHERE), "stop", "retention", label_of(claim))
    assert run(built_in(retentionDays=int(re.search(r"\d+", stop.fix)[0])), ELSEWHERE) == []
    assert run(built_in(), built_in()) == []


@pytest.mark.parametrize(
    ("after", "needed"),
    [(built_in(retentionDays=8), True), (built_in("moved"), True), (ELSEWHERE, True), (built_in(), False)],
)
def test_offline_a_change_of_the_store_needs_the_cluster(after, needed):
    offline = rewrites.from_record(situation(after, earlier=built_in()))
    harm = checks.needed(forwarder.PART.checks.preflight, offline)
    assert bool(harm and "metrics-store" in harm.sentence) is needed


def test_only_a_store_that_a_stack_made_counts_as_running():
    cluster = holding(objects(built_in()))
    [live] = losses.running_stores(cluster)
    [harm] = losses.store_goes([live])
    assert (harm.code, STORE in harm.sentence) == ("store", True)
    live["metadata"]["managedFields"] = [{"manager": "kubectl"}]
    assert losses.running_stores(cluster) == list(losses.store_goes([])) == []
    live["metadata"]["annotations"] = {"airm-connect/export": "airm-metrics/airm-metrics-forwarder"}
    assert losses.running_stores(cluster) == [live]


def test_offline_a_change_that_leaves_the_samples_alone_needs_no_cluster():
    def needed(after):
        edit = Rewrite(*(one(objects(keys), "StatefulSet") for keys in (built_in(), after)))
        assert edit.before != edit.after
        return checks.needed(forwarder.PART.checks.preflight, replace(situation(after), rewrites=lambda _: [edit]))

    assert not needed(built_in() | {"imageMirror": "images.example.com"})
    assert needed(built_in(retentionDays=8))
    assert needed(built_in(size="1Ti"))


UNSAID = built_in(serviceType="")


@pytest.mark.parametrize(
    ("before", "after", "level"),
    [
        (ELSEWHERE, UNSAID, "stop"),
        (built_in(serviceType="ClusterIP"), UNSAID, "stop"),
        (built_in(serviceType="LoadBalancer"), UNSAID, "stop"),
        (UNSAID, UNSAID, "warn"),
        (UNSAID, built_in(serviceType="", serviceAnnotations={"a": "b"}), "warn"),
        (UNSAID, built_in(), None),
        (ELSEWHERE, built_in(serviceType="ClusterIP"), None),
    ],
)
def test_a_store_becomes_a_node_port_only_if_the_stack_says_so(before, after, level):
    assert [(finding.level, finding.code) for finding in change(before, after)] == [(level, "store-service")] * bool(
        level
    )


def test_saying_node_port_changes_no_object():
    assert steps(UNSAID) == steps(built_in())


@pytest.mark.parametrize(("earlier", "level"), [(None, "stop"), (UNSAID, "warn")])
def test_the_service_type_is_asked_for_offline_and_of_a_lone_component(earlier, level):
    offline = rewrites.from_record(situation(UNSAID, earlier=earlier))
    alone = rewrites.in_cluster(situation(UNSAID, holding(objects(earlier) if earlier else [], {}), "o/p/mine"))
    assert found(gate(offline, Input.CONFIG), level, "store-service")
    assert found(gate(alone), level, "store-service")


@pytest.mark.parametrize("program", ["prometheus-agent", "opentelemetry", "alloy"])
def test_a_plain_url_with_a_query_stops_the_run_that_would_first_write_it(program):
    def writing(query, **more):
        return {"metrics": {"forwarder": program, "remoteWriteUrl": f"https://store/write{query}"} | more}

    signed = "?sig=hunter2$&a='b'"
    for before, level in ((writing(""), "stop"), (writing("?sig=old"), "stop"), (writing(signed), "warn")):
        [finding] = change(before, writing(signed, send="airm"))
        assert (finding.level, finding.code, "hunter2" in str(finding)) == (level, "url-query", False)
    secret = {"metricsRemoteWriteUrl": SecretStr(f"https://store/write{signed}")}
    assert change(writing(signed), writing("") | secret) == []


OTHER_URL = {"metrics": {"remoteWriteUrl": "https://other/api/v1/write"}}
OTHER_NAMESPACE = {"metrics": ELSEWHERE["metrics"] | {"namespace": "mine"}}


@pytest.mark.parametrize(
    ("maker", "marked", "runner", "keys", "taken"),
    [
        ("o/p/theirs", {}, "o/p/mine", OTHER_URL, "ConfigMap airm-metrics/airm-metrics-forwarder"),
        ("o/p/theirs", {}, "o/p/mine", OTHER_NAMESPACE, "RoleBinding kube-amd-gpu/airm-metrics-forwarder"),
        ("o/p/theirs", CLAIMED, "", ELSEWHERE, "o/p/theirs"),
        ("", CLAIMED, "o/p/mine", ELSEWHERE, "Deployment airm-metrics/airm-metrics-forwarder"),
        ("", {}, "o/p/mine", OTHER_URL, "ConfigMap airm-metrics/airm-metrics-forwarder"),
        ("", {}, "o/p/mine", ELSEWHERE, None),
        ("o/p/mine", CLAIMED, "o/p/mine", OTHER_URL, None),
        ("", CLAIMED, "", OTHER_URL, None),
    ],
)
def test_no_stack_overwrites_the_forwarder_of_another_unasked(maker, marked, runner, keys, taken):
    findings = gate(rewrites.in_cluster(situation(keys, holding(objects(ELSEWHERE, maker), marked), runner)))
    assert found(findings, "stop", "overwrite", taken) if taken else findings == []


@pytest.mark.parametrize(
    ("maker", "marked", "runner", "stops"),
    [
        ("o/p/mine", CLAIMED, "o/p/mine", True),
        ("", {}, "o/p/mine", True),
        ("", CLAIMED, "o/p/mine", False),
        ("o/p/theirs", CLAIMED, "", False),
    ],
)
def test_a_stack_answers_only_for_its_own_store(maker, marked, runner, stops):
    cluster = holding(objects(built_in(), maker), marked)
    findings = gate(rewrites.in_cluster(situation({"metrics": {"forwarder": "none"}}, cluster, runner)))
    assert bool(found(findings, "stop", "store", STORE)) is stops
    destroying = removal.findings(cluster, {}, [forwarder.PART], runner)
    assert [harm.code for harm in destroying] == ["store"] * stops
