"""The faults of single GPU nodes, as `verify` and `nodes` report them."""

import json
import shlex
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from airm_connect.cli import app
from airm_connect.errors import Unreachable
from airm_connect.findings.rows import Row
from airm_connect.kube.manifests import manifest, merge
from airm_connect.nodes import evictions, inventory, procedures
from airm_connect.parts.gpu_operator import capacity, exporter, node_faults
from airm_connect.parts.kit.verify_context import VerifyContext, VerifyOptions
from airm_connect.project import live
from airm_connect.verify import checklist
from tests.support import config, found
from tests.unit.test_gpu_losses import AUTOMATIC, BUILT, SPLIT, connected, node
from tests.unit.views import Objects, gpu_pod

PROFILE = "dcm.amd.com/gpu-config-profile"
LABELS = {
    "beta.amd.com/gpu.device-id.74a1": "8",
    "amd.com/gpu.device-id": "74a1",
    "amd.com/gpu.vram": "192G",
    "amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM",
}
CORDONED = {"unschedulable": True}
DOWN = {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}


def tainted(key):
    return {"taints": [{"key": key, "value": "up", "effect": "NoExecute"}]}


def hours_ago(hours):
    return f"{datetime.now(UTC) - timedelta(hours=hours):%Y-%m-%d %H:%M:%S} UTC"


def sick(*gpus):
    return {f"metricsexporter.amd.com.gpu.{gpu}.state": "unhealthy" for gpu in gpus}


def mi300x(name="gpu-1", offered=8, capacity=8, spec=None, **labels):
    status = {"allocatable": {"amd.com/gpu": str(offered)}, "capacity": {"amd.com/gpu": str(capacity)}}
    return merge(node(name, **LABELS | labels), {"spec": spec or {}, "status": status})


def page(mode="none_none", unhealthy=()):
    """Two GPUs, as an exporter serves them."""
    compute, memory = mode.split("_")
    lines = []
    for gpu in "01":
        labels = f'gpu_compute_partition_type="{compute}",gpu_id="{gpu}",gpu_memory_partition_type="{memory}",pod=""'
        lines += [f"gpu_gfx_activity{{{labels}}} 0", f"gpu_health{{{labels}}} {int(gpu not in unhealthy)}"]
    return "\n".join(lines)


class Cluster(Objects):
    context = "my cluster"

    server = "https://gpus.example.com"

    def request(self, *_):
        return {}

    def text(self, path):
        if served := self.pages[path.split("/")[6].partition(":")[0]]:
            return served
        raise Unreachable("timed out")


def cluster(*nodes, gpu=None, driver_status=None, pages=None, pods=()):
    """A cluster whose DeviceConfig is the stack's. Each node in `pages`, by default every one, has an exporter."""
    view, _ = connected(gpu or {}, *nodes)
    api = Cluster(view.api)
    api.pages = {each["metadata"]["name"]: page() for each in nodes} if pages is None else pages
    status = {"observedGeneration": 1, "nodeModuleStatus": {"gpu-1": driver_status or {}}}
    configs = [merge(view.device_configs[0], {"metadata": {"generation": 1}, "status": status})]
    exporters = [
        merge(
            manifest("v1", "Pod", name, "gpus", spec={"nodeName": name, "containers": []}, status={"phase": "Running"}),
            {"metadata": {"labels": {"app.kubernetes.io/name": "metrics-exporter"}}},
        )
        for name in api.pages
    ]
    view = replace(view, api=api, device_configs=configs)
    return VerifyContext(api, view, [*exporters, *pods], config(gpu=gpu or {}), VerifyOptions(strict=True))


def rows_of(context):
    """The checks that look at nodes, in two rows."""
    of_connection = [
        *capacity.check(context),
        *(each for each in exporter.served(context) if each.code == "exporter-down"),
    ]
    named = {"gpu-operator": of_connection, "nodes": node_faults.check(context)}
    return [Row(name, [context.reported(name, each) for each in findings]) for name, findings in named.items()]


def report(context, name="gpu-1"):
    return inventory.of_node(context, name, 60).nodes[0]


@pytest.mark.parametrize(
    "spec",
    [CORDONED, CORDONED | DOWN, *map(tainted, ("amd-dcm", "amd-gpu-driver-upgrade", "amd-gpu-unhealthy"))],
    ids=str,
)
def test_a_node_in_maintenance_is_named_and_fails_nothing(spec):
    bare = merge(node("gpu-1"), {"spec": spec})  # With no plugin, labeller or exporter.
    context = cluster(bare, mi300x("gpu-2"), pages={"gpu-2": page()})
    rows = rows_of(context)
    assert (checklist.verdict(rows), checklist.failures(rows, context.options)) == ("connected", [])
    assert found(checklist.of_nodes(rows), "ok", "maintenance", "gpu-1")
    listed = inventory.read(context, 60)
    assert [(each.name, each.status, each.unhealthy_gpus) for each in listed.nodes] == [
        ("gpu-1", "maintenance", None),
        ("gpu-2", "ok", []),
    ]
    assert not listed.has_problem


@pytest.mark.parametrize(
    ("faulty", "driver_status", "code"),
    [
        (mi300x(offered=6, **sick(0, 1)), {}, "gpu-unhealthy"),
        (mi300x(offered=0, **sick(*range(8))), {}, "gpu-unhealthy"),
        (mi300x(offered=7, spec=CORDONED, **sick(0)), {}, "gpu-unhealthy"),
        (mi300x(offered=6, capacity=6), {}, "gpus-missing"),
        (mi300x(spec=DOWN), {}, "node-unready"),
        (
            merge(mi300x(offered=0), {"metadata": {"creationTimestamp": "2020-01-01T00:00:00Z"}}),
            {"status": "Install-In-Progress"},
            "driver-stalled",
        ),
        (mi300x(offered=0, spec=tainted("amd-gpu-driver-upgrade")), {"status": "Upgrade-Failed"}, "driver-failed"),
        (mi300x(offered=0), {"status": "Reboot-Failed"}, "driver-not-rebooted"),
        (mi300x(offered=0), {"status": "Upgrade-Started", "upgradeStartTime": hours_ago(3)}, "driver-stalled"),
        (
            mi300x(offered=0, spec=tainted("amd-dcm"), **{PROFILE: "a", f"{PROFILE}-state": "failure"}),
            {},
            "partition-failed",
        ),
    ],
)
def test_a_nodes_fault_fails_nodes_and_only_warns_in_verify(faulty, driver_status, code):
    context = cluster(
        mi300x("gpu-0"),
        faulty,
        gpu={"driver": AUTOMATIC},
        driver_status=driver_status,
        pages={"gpu-0": page(), **({"gpu-1": page()} if faulty["status"]["allocatable"]["amd.com/gpu"] != "0" else {})},
    )
    rows = rows_of(context)
    assert checklist.verdict(rows) == "connected"
    assert [each.code for each in checklist.failures(rows, context.options)] == [code]
    assert checklist.failures(rows, VerifyOptions()) == []
    listed = inventory.read(context, 60)
    assert [each.code for each in listed.nodes[0].findings if each.status == "problem"] == [code]
    assert listed.has_problem


@pytest.mark.parametrize(
    ("nodes", "verdict"),
    [
        ([mi300x(spec=CORDONED), mi300x("gpu-2", spec=tainted("amd-dcm"))], "no GPU work"),
        ([mi300x(offered=0, **sick(*range(8))), mi300x("gpu-2", spec=DOWN)], "no GPU work"),
        ([mi300x(offered=0), mi300x("gpu-2")], "not connected"),
        ([mi300x(offered=0, **{f"{PROFILE}-state": "failure"}), mi300x("gpu-2")], "not connected"),
        ([mi300x(spec=tainted("dedicated"))], "connected"),
        ([], "connected"),
    ],
)
def test_a_cluster_that_can_run_no_gpu_work_passes_only_with_its_pools_at_zero(nodes, verdict):
    context = cluster(*nodes)
    rows = rows_of(context)
    assert checklist.verdict(rows) == verdict
    assert ("no-gpu-work" in str(rows)) is (verdict == "no GPU work")
    assert (
        bool(checklist.failures(rows, VerifyOptions()))
        is inventory.read(context, 60).has_problem
        is (verdict != "connected")
    )


@pytest.mark.parametrize(
    ("driver", "status", "spec", "code"),
    [
        (AUTOMATIC, {"status": "Upgrade-Timed-Out"}, {}, "driver-failed"),
        (AUTOMATIC, {"status": "Uncordon-Failed"}, {}, "driver-failed"),
        (AUTOMATIC, {"status": "Reboot-Failed"}, {}, "driver-not-rebooted"),
        (AUTOMATIC, {"status": "Upgrade-Not-Started"}, {"unschedulable": True}, "driver-stalled"),
        (
            AUTOMATIC,
            {"status": "Upgrade-Not-Started"},
            {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]},
            "driver-stalled",
        ),
        (AUTOMATIC, {"status": "Reboot-In-Progress", "upgradeStartTime": hours_ago(5)}, {}, "driver-stalled"),
        (BUILT, {"status": "Upgrade-Started"}, {}, "driver-stalled"),
        (AUTOMATIC, {"status": "Reboot-In-Progress", "upgradeStartTime": hours_ago(0)}, {}, None),
        (AUTOMATIC, {"status": "Upgrade-Not-Started", "upgradeStartTime": hours_ago(900)}, {}, "driver-upgrading"),
        (BUILT, {"containerImage": "r.example/amdgpu:ubuntu-22.04-6.8.0-40-generic-6.3.3"}, {}, "driver-outdated"),
        (BUILT, {"containerImage": "r.example/amdgpu:ubuntu-22.04-6.8.0-40-generic-6.4.1"}, {}, None),
        (AUTOMATIC, {"status": "Upgrade-Complete", "upgradeStartTime": hours_ago(5)}, {"unschedulable": True}, None),
        ({}, {"status": "Install-In-Progress"}, {}, None),
    ],
)
def test_verify_names_a_drivers_state_as_what_it_is(driver, status, spec, code):
    context = cluster(mi300x(spec=spec), mi300x("gpu-2"), gpu={"driver": driver}, driver_status=status)
    warnings = [each for each in node_faults.check(context) if each.level != "ok" and each.code != "node-unready"]
    assert warnings == found(warnings, "warn", code, "gpu-1")
    assert bool(warnings) is bool(code)


def test_an_exporter_that_hangs_is_a_fault_of_its_own_node_only():
    context = cluster(mi300x(), mi300x("gpu-2", spec=CORDONED), pages={"gpu-1": None, "gpu-2": None})
    assert [[fault.code for fault in each.findings] for each in inventory.read(context, 60).nodes] == [
        ["exporter-down"],
        ["maintenance"],
    ]


@pytest.mark.parametrize(
    ("kubeconfig", "flags"),
    [
        ("/configs/prod", "--kubeconfig /configs/prod --context 'my cluster'"),
        ("apiVersion: v1\nclusters: []", "--context 'my cluster' --server https://gpus.example.com"),
    ],
)
def test_a_command_reaches_only_the_stacks_cluster(kubeconfig, flags):
    context = cluster(mi300x(spec=tainted("amd-gpu-unhealthy")))
    context.config = context.config.model_copy(update={"kubeconfig": kubeconfig})
    *_, back = procedures.for_node(context, "gpu-1")
    assert back.commands == [f"kubectl {flags} taint node gpu-1 amd-gpu-unhealthy-"]


def test_health_is_known_only_from_an_exporter_and_its_metric_counts_without_a_label():
    context = cluster(mi300x(offered=7), mi300x("gpu-2"), pages={"gpu-1": page(unhealthy="1")})
    assert [
        (each.unhealthy_gpus, [fault.code for fault in each.findings]) for each in inventory.read(context, 60).nodes
    ] == [
        (["1"], ["gpu-unhealthy"]),
        (None, ["exporter-down"]),
    ]


@pytest.mark.parametrize(
    ("mode", "gpus", "spec", "state", "codes"),
    [
        ("cpx_nps4", 64, {}, "applied", []),
        ("cpx_nps4", 56, {}, "applied", ["gpus-missing"]),
        ("spx_nps1", 8, {}, "not applied", ["partition-unapplied"]),
        ("cpx_nps1", 64, {}, "not applied", ["partition-unapplied"]),
        ("none_none", 8, {}, "not applied", ["partition-unapplied"]),
        ("none_none", 64, {}, "unconfirmed", []),
        ("spx_nps1", 8, tainted("amd-dcm"), "unconfirmed", ["maintenance"]),
    ],
)
def test_the_label_success_does_not_show_that_a_profile_is_applied(mode, gpus, spec, state, codes):
    labelled = mi300x(offered=gpus, capacity=gpus, spec=spec, **{PROFILE: "split", f"{PROFILE}-state": "success"})
    reported = report(cluster(labelled, gpu={"partitions": {"split": SPLIT}}, pages={"gpu-1": page(mode)}))
    assert (reported.partition_state, [each.code for each in reported.findings]) == (state, codes)


def test_a_pod_holds_its_gpus_from_its_scheduling_to_its_end():
    pods = [merge(gpu_pod(phase), {"status": {"phase": phase}}) for phase in ("Pending", "Running", "Succeeded")]
    del (waiting := gpu_pod("waiting"))["spec"]["nodeName"]
    reported = report(cluster(mi300x(), pods=[*pods, waiting]))
    assert [(each.pod, each.use_percent, each.idle_gpus) for each in reported.holders] == [
        ("Pending", None, None),
        ("Running", None, None),
    ]


def test_what_a_drain_and_a_partitioning_evict():
    def pod(name, controller, *tolerations, phase="Running"):
        owners = [{"kind": controller, "controller": True}] * bool(controller)
        spec = {"containers": [], "tolerations": list(tolerations)}
        return {"metadata": {"name": name, "ownerReferences": owners}, "spec": spec, "status": {"phase": phase}}

    everything = {"operator": "Exists"}
    pods = [
        pod("cni", "DaemonSet", everything),
        pod("dns", "DaemonSet", everything | {"effect": "NoSchedule"}),
        pod("briefly", "DaemonSet", everything | {"tolerationSeconds": 5}),
        pod("static", "Node"),
        pod("done", "Job", phase="Succeeded"),
        pod("web", "ReplicaSet", everything),
        gpu_pod("bare"),
    ]
    evicted = evictions.on(Objects({"/api/v1/pods": pods}), "gpu-1")
    assert [(each.pod, each.by_drain) for each in evicted] == [
        ("team/bare", True),
        ("web", True),
        ("briefly", False),
        ("dns", False),
    ]
    assert (evicted[0].holds_gpu, evicted[0].controller) == (True, None)


@pytest.mark.parametrize(
    ("driver", "status", "name", "label"),
    [
        (
            AUTOMATIC,
            {"status": "Drain-Failed"},
            "retry-driver",
            "operator.amd.com/gpu-driver-upgrade-state=upgrade-required",
        ),
        (
            BUILT,
            {"containerImage": "r.example/amdgpu:ubuntu-22.04-6.8.0-40-generic-6.3.3"},
            "upgrade-driver",
            "kmm.node.kubernetes.io/version-module.kube-amd-gpu.gpu-operator=6.4.1",
        ),
    ],
)
def test_the_commands_for_a_driver_name_the_context_and_the_node(driver, status, name, label):
    context = cluster(mi300x(), gpu={"driver": driver}, driver_status=status)
    commands = {each.name: each.commands for each in procedures.for_node(context, "gpu-1")}
    assert commands.keys() == {"drain", name}
    assert shlex.split(commands[name][-1]) == [
        "kubectl",
        "--context",
        "my cluster",
        "label",
        "node",
        "gpu-1",
        label,
        "--overwrite",
    ]


def test_the_commands_put_problems_first_and_an_unread_cluster_is_no_pass(monkeypatch, tmp_path):
    clusters = {
        "eu": cluster(mi300x("a"), mi300x("c", spec=CORDONED)),
        "us": cluster(mi300x("b"), mi300x("z", offered=7, **sick(3))),
    }

    def run(*arguments):
        return CliRunner().invoke(app, [*arguments, "-C", str(tmp_path)])

    monkeypatch.setattr(live, "reader", lambda _, stack, __: lambda: clusters[stack])
    for name in (*clusters, "gone"):
        (tmp_path / f"Pulumi.{name}.yaml").touch()
    statuses = [run("nodes", *words.split()).exit_code for words in ("-s eu", "-s us", "-s us B", "-s us z", "-s us y")]
    assert statuses == [0, 1, 0, 1, 2]
    text = run("fleet", "nodes", "-s", "eu", "-s", "us").stdout
    assert text.startswith("Problem gpu-unhealthy:\n  us z: GPU 3\n  Next: ")
    assert [line.split()[1] for line in text.splitlines() if "MI300X" in line] == ["z", "c", "a", "b"]
    assert f"`airm-connect nodes -s eu --cwd {tmp_path} c`" in text
    assert "Use and idle GPUs are not known for eu, us" in text
    done = run("fleet", "nodes", "-s", "eu", "-s", "gone", "--json")
    assert (done.exit_code, [bool(each["error"]) for each in json.loads(done.stdout)["stacks"]]) == (1, [False, True])
