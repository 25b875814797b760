"""The comparison of objects, as far as it needs no API server."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airm_connect.cluster import owners
from airm_connect.kube import differences, manifests, scheduling
from airm_connect.kube.comparison import Server
from airm_connect.kube.differences import Difference, Item
from airm_connect.kube.manifests import manifest, merge
from airm_connect.kube.redaction import Redactor

READ_ONLY = Server(None, [], (), dry_runs=False)


def changes(wanted, live, *earlier):
    def whole(body):
        return manifest("v1", "Thing", "it", **body)

    outcome = READ_ONLY.compare(whole(wanted), whole(live), map(whole, earlier))
    return [(each.field, each.old, each.new) for each in outcome.differences]


@pytest.mark.parametrize(
    ("wanted", "live", "found"),
    [
        (
            {"subjects": [{"name": "a", "namespace": "x"}]},
            {"subjects": [{"name": "a", "namespace": "y"}]},
            [("subjects[0].namespace", "y", "x")],
        ),
        ({"replicas": 0}, {"replicas": 3}, [("replicas", 3, 0)]),
        ({"tag": "1.10"}, {"tag": "1.1"}, [("tag", "1.1", "1.10")]),
        ({"privileged": False}, {"other": 1}, [("privileged", None, False)]),
        (
            {"subjects": [{"name": "a"}]},
            {"subjects": [{"name": "a"}, {"name": "b"}]},
            [("subjects", [{"name": "a"}, {"name": "b"}], [{"name": "a"}])],
        ),
        (
            {"env": [{"name": "A", "value": "1"}]},
            {"env": [{"name": "B"}, {"name": "A", "value": "2"}]},
            [("env[A].value", "2", "1")],
        ),
        ({"limits": {"cpu": 0.5, "memory": "1024Mi"}}, {"limits": {"cpu": "500m", "memory": "1Gi"}}, []),
        ({"a": None, "b": [], "c": {}, "hostNetwork": False, "e": ""}, {"defaulted": 1}, []),
        ({"rules": [{"name": "a"}]}, {"rules": [{"name": "a", "defaulted": 1}]}, []),
        ({"aggregationRule": {"a": 1}, "rules": []}, {"aggregationRule": {"a": 1}, "rules": [{"verbs": ["get"]}]}, []),
    ],
)
def test_without_a_dry_run_an_edit_differs_and_a_default_does_not(wanted, live, found):
    assert changes(wanted, live) == found


def test_only_what_the_last_run_set_is_removed():
    earlier = {"spec": {"env": [{"name": "OLD"}, {"name": "KEPT"}], "probe": {"port": 1}}}
    live = {
        "spec": {
            "env": [{"name": "OLD"}, {"name": "KEPT"}, {"name": "THEIRS"}],
            "probe": {"port": 1, "period": 10},
            "x": 1,
        }
    }
    assert changes({"spec": {"env": [{"name": "KEPT"}]}}, live, earlier) == [
        ("spec.env[OLD]", {"name": "OLD"}, None),
        ("spec.probe", {"port": 1, "period": 10}, None),
    ]


def test_a_file_in_a_config_map_is_compared_by_its_fields_and_then_by_its_text():
    def fields(old, new):
        maps = ({"kind": "ConfigMap", "data": {"c.yaml": text}} for text in (old, new))
        return [each.field for each in differences.between(*maps)]

    assert fields("a: {b: 1, c: 2}", "a: {b: 1, c: 3}") == ['data["c.yaml"].a.c']
    assert fields("a: 1", "a: 1 # why") == ['data["c.yaml"].layout']
    assert fields("a: 1", "a: [") == ['data["c.yaml"]']


SCALARS = st.one_of(st.booleans(), st.integers(0, 3), st.sampled_from(["1.1", "1.10", "a"]))
KEYS = st.sampled_from(["a", "b", "name", "env", "ports", "port"])
TREES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, min_size=1, max_size=3) | st.dictionaries(KEYS, inner, min_size=1)
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(TREES, st.data())
def test_an_object_equals_itself_and_any_one_edit_is_found(tree, data):
    assert changes({"spec": tree}, {"spec": tree}) == []
    edited = holder = {"spec": json.loads(json.dumps(tree))}
    key = "spec"
    while isinstance(holder[key], dict | list):
        holder = holder[key]
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
    holder[key] = "edited"
    assert changes({"spec": tree}, edited) != []


@pytest.mark.parametrize(
    ("old", "new", "loses"),
    [(None, 1, False), (["a"], ["b", "a"], False), (["a", "b"], ["a"], True), (0, 1, True), (False, None, True)],
)
def test_an_addition_is_no_loss(old, new, loses):
    assert Difference(("a",), old, new).loses is loses


def test_what_was_set_with_kubectl_leaves_out_the_defaults_of_a_client_side_apply():
    entries = [
        {"manager": "kubectl-client-side-apply", "fieldsV1": {"f:spec": {"f:applied": {}, "f:defaulted": {}}}},
        {"manager": "kubectl-edit", "fieldsV1": {"f:spec": {"f:env": {'k:{"name":"A"}': {".": {}, "f:value": {}}}}}},
        {"manager": "operator", "fieldsV1": {"f:spec": {"f:theirs": {}}}},
    ]
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": '{"spec": {"applied": 1}}'}
    spec = {"applied": 1, "defaulted": 2, "theirs": 3, "env": [{"name": "A", "value": "a"}, {"name": "B"}]}
    live = {"kind": "Thing", "metadata": {"managedFields": entries, "annotations": annotations}, "spec": spec}
    assert owners.set_with_kubectl(live)["spec"] == {"applied": 1, "env": [{"name": "A", "value": "a"}]}


def shown(path, old, new=None, *, kind="Deployment", said=None, earlier=()):
    found = Redactor(["known"]).difference({"kind": kind, "spec": said}, Difference(path, old, new), earlier)
    return found.old, found.new


VARIABLE = ("spec", "containers", Item("name", "main"), "env", Item("name", "DB_PASS"), "value")


@pytest.mark.parametrize(
    ("path", "theirs", "masked"),
    [
        (VARIABLE, "hunter2", "[secret]"),
        (VARIABLE, "482913", "[secret]"),
        (VARIABLE[:4], [{"name": "DB_PASS", "value": "hunter2"}], [{"name": "DB_PASS", "value": "[secret]"}]),
        (VARIABLE, "https://h/x?token=hunter2", "https://h/[secret]"),
        (VARIABLE, "https://h:8443?hunter2", "https://h:8443[secret]"),
        (VARIABLE, "https://hunter2@git.example", "[secret]"),
        (VARIABLE, "postgres://me:12/hunter2@db", "[secret]"),
        (
            ("args",),
            ["DB_PASS=hunter2", "-phunter2", "--dsn", "hunter2"],
            ["[secret]", "[secret]", "--dsn", "[secret]"],
        ),
        (("args",), ["--dsn=hunter2", "--hook=https://h/hunter2"], ["--dsn=[secret]", "--hook=https://h/[secret]"]),
        (("command",), ["sh", "-c", "login hunter2"], ["[secret]"] * 3),
        (("metadata", "annotations", "note"), "hunter2", "[secret]"),
        (
            ("metadata", "annotations"),
            {"name": "hunter2", "image": "hunter2"},
            {"name": "[secret]", "image": "[secret]"},
        ),
        (("data", "name"), "hunter2", "[secret]"),
        (("data", "config.json", "Upload"), {"key": "hunter2", "port": 1}, {"key": "[secret]", "port": 1}),
        (("spec", "aFieldOfTomorrow"), "hunter2", "[secret]"),
        (("spec", "image"), "https://h/x?hunter2", "https://h/[secret]"),
        (("spec", "image"), "r.example/known:1", "[secret]"),
    ],
)
def test_others_free_text_is_masked_under_any_name(path, theirs, masked):
    assert shown(path, theirs) == (masked, None)
    # What admission adds, or a list that keeps their items, is on the new side.
    assert shown(path, None, theirs) == (None, masked)


def test_others_numbers_booleans_images_selectors_and_resources_are_shown():
    term = {"matchExpressions": [{"key": "example.com/zone", "operator": "In", "values": ["west"]}]}
    container = {
        "name": "main",
        "image": "r.example:5000/rocm/busybox:1.36@sha256:abc",
        "imagePullPolicy": "Always",
        "args": ["--v=2", "--leader-elect=false", "--period=1m30s", "--helper-image=r.example/helper:2"],
        "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}}],
        "resources": {"limits": {"memory": "16384Mi", "amd.com/gpu": "1024"}},
    }
    pod = {
        "containers": [container],
        "hostNetwork": True,
        "priority": 123456,
        "nodeSelector": {"pool": "gpus"},
        "affinity": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}},
        "tolerations": [{"key": "amd.com/gpu", "value": "present", "effect": "NoSchedule"}],
    }
    assert shown(("spec",), pod) == (pod, None)


def test_what_the_stack_says_in_plain_text_is_shown_and_its_secrets_are_not():
    said = {"args": ["--ours=plain", "--login=x-known-y"], "file": "a:\n  b: in a file\n"}
    assert shown(("args",), ["--ours=plain", "theirs"], said["args"], said=said) == (
        ["--ours=plain", "[secret]"],
        ["--ours=plain", "--login=[secret]"],
    )
    assert shown(("data", "c.yaml", "a", "b"), "theirs", "in a file", said=said) == ("[secret]", "in a file")
    assert shown(("data", "encoded"), "theirs", "a25vd24=", said="a25vd24=") == ("[secret]", "[secret]")
    assert shown(("data", "a"), "MQ==", "true", kind="Secret", said="true") == ("[secret]", "[secret]")


@pytest.mark.parametrize(("new", "old"), [("plain", "before"), ("x-known-y", "[secret]"), (None, "[secret]")])
def test_what_the_stack_used_to_say_is_shown_only_where_plain_text_replaces_it(new, old):
    assert shown(VARIABLE, "before", new, said=new, earlier={"before"})[0] == old


def test_a_message_loses_secrets_logins_and_queries_and_keeps_its_words():
    message = 'a call to "https://me:pw@h/write?sig=hunter2" failed: a'
    assert Redactor(["a"]).text(message) == '[secret] call to "https://[secret]@h/write?[secret]" failed: [secret]'


def test_a_crds_outline_has_its_versions_and_no_schema():
    schema = {"openAPIV3Schema": {"type": "object", "description": "a\n\nname: other\n"}}
    versions = [{"name": name, "schema": schema, "served": True, "storage": name == "v1"} for name in ("v1", "v2")]
    spec = {"group": "a.example", "names": {"kind": "A", "plural": "as"}, "scope": "Cluster", "versions": versions}
    [outline] = manifests.crd_outlines(manifests.dump_all([manifest("v1", manifests.CRD, "as.a.example", spec=spec)]))
    assert (manifests.served_versions(outline), "description" in str(outline)) == (["v1", "v2"], False)


TAINTED = {"spec": {"taints": [{"key": "a", "value": "b", "effect": "NoSchedule"}]}}
ZONE = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["2"]}]}]}


@pytest.mark.parametrize(
    ("pod", "node", "obstacle"),
    [
        ({}, TAINTED, "the taint a=b:NoSchedule"),
        ({"tolerations": [{"key": "a", "value": "c"}]}, TAINTED, "the taint a=b:NoSchedule"),
        ({"tolerations": [{"key": "a", "value": "b"}]}, TAINTED, ""),
        ({"tolerations": [{"operator": "Exists"}]}, TAINTED, ""),
        ({}, {"spec": {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]}}, ""),
        ({}, {"spec": {"unschedulable": True}}, "the taint node.kubernetes.io/unschedulable:NoSchedule"),
        ({"nodeSelector": {"zone": "2"}}, {}, "labels that its node selector does not match"),
        (
            {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ZONE}}},
            {},
            "labels that its node affinity does not match",
        ),
    ],
)
def test_what_keeps_a_pod_off_a_node(pod, node, obstacle):
    assert scheduling.obstacle(pod, merge({"metadata": {"labels": {"zone": "1"}}}, node)) == obstacle


def test_without_the_state_what_pulumi_has_set_is_what_its_next_update_removes():
    owned = {"f:spec": {"f:ports": {'k:{"port":1}': {".": {}, "f:name": {}, "f:port": {}}}}}
    metadata = {"managedFields": [{"manager": "pulumi-kubernetes-1", "fieldsV1": owned}]}
    live = {"spec": {"ports": [{"name": "http", "port": 1}, {"name": "theirs", "port": 3}]}}
    earlier = {"spec": owners.set_by_pulumi(live | {"kind": "Thing", "metadata": metadata})["spec"]}
    found = changes({"spec": {"ports": [{"name": "http", "port": 2}]}}, live, earlier)
    assert [(field, new) for field, _, new in found] == [
        ("spec.ports[1]", None),
        ("spec.ports[2]", {"name": "http", "port": 2}),
    ]
