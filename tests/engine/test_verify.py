"""`verify` against faults that are planted in the cluster, one at a time, with a real RabbitMQ and a real store."""

import base64
import inspect
import json
import pkgutil
import re
import shlex
import zipfile
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from unittest import mock
from xml.etree import ElementTree

import pytest
import yaml

from airm_connect.airm import broker
from airm_connect.config.fields import Address
from airm_connect.findings.catalogue import OF_VERIFY
from airm_connect.kube.manifests import dig, manifest, merge
from airm_connect.parts.kit.verify_context import VerifyOptions
from airm_connect.project import live
from airm_connect.verify import checklist
from tests import small_airm
from tests.engine.harness import Project, eventually, has
from tests.support import CLUSTER_ID, PASSWORD, REAL_CHARTS, found
from tests.unit.test_findings import WITHOUT_A_CLUSTER

pytestmark = pytest.mark.needs("busybox", "kaiwo-operator", "rabbitmq")
SECRET = ("secret", "airm-rabbitmq-common-vhost-user", "-n", "airm")
GPU_CONFIG = ("configmap", "gpu-config", "-n", "kube-amd-gpu")
DEVICE_CONFIG = ("deviceconfig", "gpu-operator", "-n", "kube-amd-gpu")
CAN_PREEMPT = not REAL_CHARTS or any(REAL_CHARTS.glob("kaiwo-*-v0.2.1.tgz"))


@pytest.fixture(scope="module")
def project(new_sandbox, mirror, tmp_path_factory):
    from airm_connect.sandbox import rabbitmq
    from airm_connect.sandbox.pki import Authority

    with (
        new_sandbox() as sandbox,
        ExitStack() as servers,
        pytest.MonkeyPatch.context() as patch,
    ):
        project = Project(tmp_path_factory.mktemp("verify") / "project", sandbox).init(mirror)
        managed = rabbitmq.start_managed(sandbox.folder / "broker", Authority(sandbox.folder).issue("broker"))
        managed.add(CLUSTER_ID, PASSWORD)
        store = sandbox.proxy.replace("://", "://airm:store-hunter2@")
        project.broker_port = managed.port
        project.airm = servers.enter_context(small_airm.serving(managed, store=store, token_seconds=3600))
        small_airm.add(project.airm, CLUSTER_ID)
        project.use_built_in_store(scrapeIntervalSeconds=1, idlePreemption=CAN_PREEMPT)
        project.configure(
            rabbitmqHost=f"127.0.0.1:{project.broker_port}",
            httpsProxy="proxy.example.com:3128",
        )
        project.up()
        container = {"name": "main", "image": "train", "resources": {"limits": {"amd.com/gpu": 1}}}
        pod = manifest("v1", "Pod", "train", spec={"containers": [container]})
        project.apply(merge(pod, {"metadata": {"labels": {"airm.silogen.ai/workload-id": "w"}}}))
        project.kubectl("wait", "pod/train", "--for=condition=Ready", "--timeout=120s")

        # In this process, so that a look takes a second and not five.
        for name, value in project.env.items():
            patch.setenv(name, value)
        options = VerifyOptions(airm_url=project.airm.url, airm_token=small_airm.token(project.airm))
        read = live.reader(project.folder, project.stack, options)
        project.verify = lambda: checklist.run(read())
        yield project


def settle(project, expected=(), evidence=""):
    """Wait until exactly these root causes, as row/code, fail or warn. Drift comes with most faults."""
    seen = []

    def matches():
        seen[:] = [
            (f"{row.name}/{each.code}", each)
            for row in project.verify()
            for each in row.findings
            if each.level in ("stop", "warn")
        ]
        causes = {name: each.message for name, each in seen if each.code != "drift"}
        return causes.keys() == set(expected) and evidence in " ".join(causes.values())

    try:
        eventually(matches, seconds=60)
    except Exception:
        pytest.fail(f"expected {expected}, found {seen}")


@contextmanager
def patched(project, target, *operations):
    """A JSON patch of (path, value) pairs, None to remove; undone afterwards."""
    original = project.get(*target)

    def send(pairs):
        patch = [
            {"op": "remove", "path": path} if value is None else {"op": "add", "path": path, "value": value}
            for path, value in pairs
        ]
        project.kubectl("patch", *target, "--type=json", "-p", json.dumps(patch))

    def at(path):
        value = original
        for step in path.split("/")[1:]:
            value = value[int(step)] if isinstance(value, list) else value.get(step.replace("~1", "/"))
        return value

    send(operations)
    try:
        yield
    finally:
        send([(path, at(path)) for path, _ in operations])


def patch(target, *operations):
    return lambda project: patched(project, target, *operations)


def deployment(name, namespace):
    return ("deployment", name, "-n", namespace)


def stopped(name, namespace, kind="deployment"):
    return patch((kind, name, "-n", namespace), ("/spec/replicas", 0))


def deleted(*target):
    @contextmanager
    def plant(project):
        original = project.get(*target)
        original["metadata"] = {
            key: value
            for key, value in original["metadata"].items()
            if key in ("name", "namespace", "labels", "annotations")
        }
        project.kubectl("delete", *target)
        try:
            yield
        finally:
            project.apply({key: value for key, value in original.items() if key != "status"})

    return plant


def together(*plants):
    @contextmanager
    def plant(project):
        with ExitStack() as planted:
            for each in plants:
                planted.enter_context(each(project))
            yield

    return plant


def restarted(name, namespace):
    @contextmanager
    def plant(project):
        project.kubectl("delete", "pods", "-n", namespace, "-l", name)
        yield

    return plant


def edited(target, key, old, new):
    """One key of a ConfigMap, with a text replaced."""
    return lambda project: patched(
        project, target, (f"/data/{key}", project.get(*target)["data"][key].replace(old, new))
    )


def secret(key, text, target=SECRET):
    return patch(target, (f"/data/{key}", base64.b64encode(text.encode()).decode()))


def variable(target, name, value):
    """None removes it."""

    def plant(project):
        env = project.get(*target)["spec"]["template"]["spec"]["containers"][0]["env"]
        changed = [
            each if each["name"] != name else {"name": name, "value": value}
            for each in env
            if value or each["name"] != name
        ]
        return patched(project, target, ("/spec/template/spec/containers/0/env", changed))

    return plant


def forwarding(change):
    """The forwarder, restarted on an edited config."""

    @contextmanager
    def plant(project):
        target = ("configmap", "airm-metrics-forwarder", "-n", "airm-metrics")
        config = yaml.safe_load(project.get(*target)["data"]["prometheus.yaml"])
        change(config["scrape_configs"])
        restart = ("delete", "pods", "-n", "airm-metrics", "-l", "app.kubernetes.io/name=airm-metrics-forwarder")
        try:
            with patched(project, target, ("/data/prometheus.yaml", yaml.safe_dump(config))):
                project.kubectl(*restart)
                yield
        finally:
            project.kubectl(*restart)

    return plant


def node(annotation, value):
    return patch(("node", "gpu-2"), (f"/metadata/annotations/sandbox.airm-connect~1{annotation}", value))


def in_airm(**state):
    return lambda project: mock.patch.multiple(project.airm, **state)


UNHEARD = {CLUSTER_ID: {"id": CLUSTER_ID, "name": None, "last_heartbeat_at": None}}


class Fault(NamedTuple):
    name: str
    plant: object
    causes: str
    evidence: str = ""
    all_ready: bool = False


AGENT = deployment("agent-agent", "airm")
EXPORTERS = "app.kubernetes.io/name=metrics-exporter"
FAULTS = [
    Fault("cert-manager stopped", stopped("cert-manager", "cert-manager"), "cert-manager/pod-down"),
    Fault(
        "its webhook's Service selects nothing",
        patch(("service", "cert-manager-webhook", "-n", "cert-manager"), ("/spec/selector", {"app": "none"})),
        "cert-manager/webhook-down",
        all_ready=True,
    ),
    Fault(
        "cert-manager lost its proxy",
        variable(deployment("cert-manager", "cert-manager"), "HTTPS_PROXY", None),
        "cert-manager/proxy",
        "HTTPS_PROXY",
        True,
    ),
    Fault(
        "ESO's image cannot be pulled",
        together(
            patch(("node", "gpu-1"), ("/metadata/annotations/sandbox.airm-connect~1unpullable", "gone")),
            node("unpullable", "gone"),
            patch(
                deployment("external-secrets", "external-secrets"),
                ("/spec/template/spec/containers/0/image", "gone/external-secrets:v1"),
            ),
        ),
        "external-secrets/image-pull",
        "gone/",
    ),
    Fault("KMM stopped", stopped("amd-gpu-operator-kmm-controller", "kube-amd-gpu"), "gpu-operator/pod-down", "kmm"),
    Fault(
        "the operator refuses the DeviceConfig",
        patch(DEVICE_CONFIG, ("/spec/devicePlugin/devicePluginArguments", {"pulse": "5"})),
        "gpu-operator/device-config",
        "pulse",
        True,
    ),
    Fault("two GPUs fell off the bus", node("lost-gpus", "2"), "nodes/gpus-missing", "gpu-2 (offers 6 of 8)", True),
    Fault("two GPUs are unhealthy", node("unhealthy-gpus", "2"), "nodes/gpu-unhealthy", "gpu-2 (GPU 0, 1)", True),
    Fault("a plugin finds no GPU", node("lost-gpus", "8"), "gpu-operator/gpus-missing", "gpu-2 offers 0 of 8", True),
    Fault(
        "every node is cordoned",
        together(*(patch(("node", name), ("/spec/unschedulable", True)) for name in ("gpu-1", "gpu-2"))),
        "nodes/no-gpu-work",
    ),
    Fault("Kaiwo's scheduler stopped", stopped("kaiwo-scheduler", "kube-system"), "kaiwo/pod-down", "scheduler"),
    Fault(
        "Kaiwo cannot make a queue",
        patch(("kaiwoqueueconfig", "kaiwo"), ("/spec/resourceFlavors", [{"name": "Not_A_Name"}])),
        "kaiwo/queue-config",
        "FAILED",
        True,
    ),
    Fault("Kueue stopped", stopped("kueue-controller-manager", "kueue-system"), "kaiwo/pod-down", "kueue"),
    Fault(
        "AIM Engine deleted",
        deleted(*deployment("aim-engine-controller-manager", "aim-system")),
        "aim-engine/part-missing",
    ),
    Fault(
        "no HTTPRoute",
        deleted("crd", "httproutes.gateway.networking.k8s.io"),
        "aim-engine/api-missing",
        "httproutes",
        True,
    ),
    Fault(
        "a certificate lost while cert-manager is down",
        together(stopped("cert-manager", "cert-manager"), deleted("secret", "agent-agent-webhook-cert", "-n", "airm")),
        "cert-manager/pod-down",
    ),
    Fault("a wrong password", secret("password", "0" * 64), "agent/broker-password", all_ready=True),
    Fault(
        "a wrong password, and a restart",
        together(secret("password", "0" * 64), restarted("app=agent-agent", "airm")),
        "agent/broker-password",
    ),
    Fault(
        "the agent has another name",
        variable(AGENT, "KUBE_CLUSTER_NAME", "GPU-prod"),
        "agent/name-mismatch",
        "GPU-prod",
        True,
    ),
    Fault(
        "no heartbeats",
        together(
            patch(("cronjob", "agent-heartbeat-agent", "-n", "airm"), ("/spec/suspend", True)),
            stopped("airm-heartbeat-probe", "airm"),
        ),
        "agent/heartbeat",
        all_ready=True,
    ),
    Fault(
        "the guide's comment in config.json",
        edited(GPU_CONFIG, "config.json", '"Labels"', '// a comment\n"Labels"'),
        "exporter/exporter-config",
        "no valid",
        True,
    ),
    Fault(
        "a name prefix",
        edited(GPU_CONFIG, "config.json", '"GPUConfig"', '"CommonConfig": {"MetricsFieldPrefix": "amd_"}, "GPUConfig"'),
        "exporter/exporter-config",
        "prefix",
        True,
    ),
    Fault(
        "no gpu_uuid",
        edited(GPU_CONFIG, "config.json", "GPU_UUID", "CARD_VENDOR"),
        "exporter/exporter-config",
        "GPU_UUID",
        True,
    ),
    Fault(
        "the exporter has another name",
        edited(GPU_CONFIG, "config.json", "gpu-prod", "demo-cluster"),
        "exporter/name-mismatch",
        "demo-cluster",
        True,
    ),
    Fault(
        "a wrong kubelet path",
        patch(DEVICE_CONFIG, ("/spec/metricsExporter/podResourceAPISocketPath", "/elsewhere")),
        "exporter/attribution",
        "no kubelet in /elsewhere",
        True,
    ),
    Fault(
        "an exporter cannot start",
        together(node("unpullable", "metrics-exporter"), restarted(EXPORTERS, "kube-amd-gpu")),
        "exporter/exporter-down",
        "gpu-2 (ImagePull",
    ),
    Fault(
        "that, and a broken config too",
        together(
            node("unpullable", "metrics-exporter"),
            restarted(EXPORTERS, "kube-amd-gpu"),
            edited(GPU_CONFIG, "config.json", "{", ""),
        ),
        "exporter/exporter-down exporter/exporter-config",
    ),
    Fault("the heartbeat probe stopped", stopped("airm-heartbeat-probe", "airm"), "forwarding/heartbeat-probe"),
    Fault(
        "the forwarder drops the GPUs' health",
        forwarding(
            lambda jobs: jobs[0]["metric_relabel_configs"].append(
                {"action": "drop", "source_labels": ["__name__"], "regex": "gpu_health"}
            )
        ),
        "forwarding/alerts-blind",
        "gpu_health",
        True,
    ),
    Fault("the forwarder stopped", stopped("airm-metrics-forwarder", "airm-metrics"), "forwarding/pod-down"),
    Fault(
        "it skips a node",
        forwarding(
            lambda jobs: jobs[0]["relabel_configs"].append(
                {"action": "drop", "source_labels": ["instance"], "regex": "gpu-2"}
            )
        ),
        "forwarding/samples-stale",
        "from gpu-2",
        True,
    ),
    Fault(
        "it renames the metrics",
        forwarding(
            lambda jobs: jobs[0]["metric_relabel_configs"].append(
                {"source_labels": ["__name__"], "target_label": "__name__", "replacement": "${1}_ratio"}
            )
        ),
        "forwarding/samples-renamed",
        "_ratio",
        True,
    ),
    Fault(
        "the store has another password",
        secret(
            "web.yaml",
            "basic_auth_users: {other: $2b$04$" + "a" * 53 + "}",
            ("secret", "airm-metrics-store", "-n", "airm-metrics"),
        ),
        "store/store-refuses",
        "401",
        True,
    ),
    Fault("the store stopped", stopped("airm-metrics-store", "airm-metrics", "statefulset"), "store/pod-down"),
    Fault("AIRM has heard nothing", in_airm(clusters=UNHEARD, receive=lambda *_: None), "airm/airm-status"),
    Fault("AIRM reads another store", in_airm(store="http://127.0.0.1:1"), "airm/airm-metrics"),
]


# The findings that no fault above plants, and the test that brings each about.
TESTED_ELSEWHERE = {
    "agent-publisher": "engine.test_real_agent:test_a_dead_publisher_fails_until_the_printed_command_is_run",
    "airm-name-taken": "unit.test_airm:test_what_verify_makes_of_a_record",
    "airm-unknown": "unit.test_airm:test_what_verify_makes_of_a_record",
    "approval": "unit.test_fitness:test_a_cert_manager_that_approves_nothing_of_ours_is_reused_with_a_warning",
    "broker-certificate": "engine.test_registration:test_the_sidecar_and_our_own_login_refuse_a_wrong_certificate",
    "broker-queue": "unit.test_agent_log:test_why_an_agent_exited",
    "broker-unreachable": "engine.test_verify:test_preflight_tells_the_ways_in_which_a_login_fails",
    "broker-vhost": "engine.test_verify:test_preflight_tells_the_ways_in_which_a_login_fails",
    "cluster-unreadable": "engine.test_verify:test_with_no_stack_what_cannot_be_known_needs_a_waiver",
    "drift": "engine.test_verify:test_the_command_that_drift_prints_puts_it_back",
    "driver-failed": "unit.test_nodes:test_verify_names_a_drivers_state_as_what_it_is",
    "driver-not-rebooted": "unit.test_nodes:test_verify_names_a_drivers_state_as_what_it_is",
    "driver-outdated": "unit.test_nodes:test_verify_names_a_drivers_state_as_what_it_is",
    "driver-stalled": "unit.test_nodes:test_verify_names_a_drivers_state_as_what_it_is",
    "driver-upgrading": "unit.test_nodes:test_verify_names_a_drivers_state_as_what_it_is",
    "gpu-node-unseen": "unit.test_fitness:test_a_worker_that_does_not_start_misses_its_node",
    "gpu-idle": "engine.test_monitoring:test_nodes_names_a_bad_gpu_and_one_that_is_held_and_idle",
    "maintenance": "unit.test_nodes:test_a_node_in_maintenance_is_named_and_fails_nothing",
    "node-unready": "unit.test_nodes:test_a_nodes_fault_fails_nodes_and_only_warns_in_verify",
    "partition-unapplied": "unit.test_nodes:test_the_label_success_does_not_show_that_a_profile_is_applied",
    "job-unchecked": "unit.test_fitness:test_a_webhook_that_could_not_be_tried_is_not_called_fine",
    "kaiwo-family": "unit.test_kueue_and_kaiwo:test_the_labels_that_kaiwo_counts_gpus_by",
    "kaiwo-labels": "unit.test_kueue_and_kaiwo:test_the_labels_that_kaiwo_counts_gpus_by",
    "no-pool": "engine.test_gpu_nodes:test_two_pools_from_a_profile_and_a_node_that_moves",
    "node-assigned": "engine.test_gpu_nodes:test_two_pools_from_a_profile_and_a_node_that_moves",
    "nodes-unseen": "unit.test_fitness:test_a_missed_node_with_no_sign_of_gpus_is_not_passed_over",
    "partition-failed": "engine.test_node_steps:test_a_node_moves_to_another_pool_and_is_partitioned",
    "pending": "engine.test_diff:test_a_change_is_shown_apart_from_drift_and_restarts_exactly_the_pods_that_it_names",
    "pod-missing": "engine.test_platform:test_a_platform_that_edits_owns_and_limits",
    "probe": "engine.test_verify:test_preflight_tells_the_ways_in_which_a_login_fails",
    "samples-doubled": "engine.test_verify:test_a_second_scraper_is_found",
    "scoped": "unit.test_fitness:test_verify_reads_which_namespaces_kueue_manages",
    "stores-off": "unit.test_fitness:test_an_eso_without_cluster_stores_stops_only_a_stack_that_uses_one",
    "switched-off": "unit.test_fitness:test_a_cert_manager_without_a_piece_that_we_need_is_not_reused",
    "tunnel-down": "unit.test_agent_log:test_the_sidecar_names_the_cause_of_an_outage",
    "webhook-unreachable": "unit.test_fitness:test_a_webhook_that_cannot_be_called_stops_preflight_and_verify",
    "webhook-untrusted": "unit.test_fitness:test_a_webhook_that_cannot_be_called_stops_preflight_and_verify",
}


def test_every_row_and_every_finding_has_a_test():
    planted = {cause for fault in FAULTS for cause in fault.causes.split()}
    assert {cause.partition("/")[0] for cause in planted} == set(checklist.ROWS)
    codes = {cause.partition("/")[2] for cause in planted}
    assert codes | TESTED_ELSEWHERE.keys() | WITHOUT_A_CLUSTER.keys() == OF_VERIFY.keys()
    for code, name in TESTED_ELSEWHERE.items():
        source = inspect.getsource(pkgutil.resolve_name(f"tests.{name}"))
        assert re.search(f'["/]{code}[":]', source), f"{name} no longer looks for {code}."


def test_a_healthy_cluster_raises_no_alarm(project, tmp_path):
    checks = ("--wait=90", "--strict", "--probe", "--smoke-test", "--airm-url", project.airm.url)
    token = {"AIRM_TOKEN": small_airm.token(project.airm)}
    report = json.loads(project.cli("verify", *checks, "--json", "--junit", tmp_path / "junit.xml", env=token).stdout)
    assert {row["name"]: row["status"] for row in report["rows"]} == dict.fromkeys(checklist.ROWS, "pass"), report
    evidence = [result["evidence"] for row in report["rows"] for result in row["results"]]
    assert has(evidence, "the smoke test's pod showed")
    assert has(evidence, f"reached 127.0.0.1:{project.broker_port} from a pod")
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall("testcase")) == 11
    eventually(
        lambda: (
            project.get("pods", "-A", "-l", "app.kubernetes.io/managed-by=airm-connect,!app.kubernetes.io/name") == []
        )
    )


def test_a_check_that_cannot_be_made_fails_unless_it_is_waived(project):
    def verdict(*flags, status):
        report = json.loads(
            project.cli("verify", "--json", *flags, status=status, env={"AIRM_TOKEN": "expired"}).stdout
        )
        return report["verdict"], report["connected"]

    assert verdict("--airm-url", project.airm.url, status=1) == ("unconfirmed", False)
    clean = project.stack_file.read_text()
    project.configure(metrics={"queryUrl": "http://127.0.0.1:1"})
    try:
        [waiving] = re.findall(r"(?m)^  airm-connect (verify .*)", project.cli("verify", status=1).stdout)
        assert "unconfirmed" in project.run(project.command, *shlex.split(waiving)).stdout
        project.configure(waive=["airm"])
        status = (project.command, "fleet", "status", "--verify", "--json")
        [report] = json.loads(project.run(*status, status=1).stdout)["stacks"]
        assert (report["health"], report["missing_waivers"]) == ("unconfirmed", ["store"])
        project.run(*status, "--waive=store")
    finally:
        project.stack_file.write_text(clean)


def test_the_real_kaiwo_sees_the_gpu_use_of_pods_on_two_nodes_or_verify_warns(project):
    def seen():
        tracked = (
            pod
            for each in project.get("gpuworkloads", "-n", "team")
            for pod in dig(each, "status", "trackedPods") or ()
        )
        return {pod["podName"]: gpu["utilization"] for pod in tracked for gpu in pod.get("gpuMetrics", ())}

    project.apply(manifest("v1", "Namespace", "team"))
    asking = ("/metadata/annotations", {"kaiwo.silogen.ai/gpu-preemption.enabled": "true"})
    eventually(lambda: project.get("serviceaccount", "default", "-n", "team"))
    container = {
        "name": "main",
        "image": "train",
        "resources": {"limits": {"amd.com/gpu": 1}, "requests": {"amd.com/gpu": 1}},
    }
    nodes = ("gpu-1", "gpu-2")
    pods = [manifest("v1", "Pod", name, "team", spec={"containers": [container], "nodeName": name}) for name in nodes]
    with patched(project, ("namespace", "team"), asking):
        project.apply(*pods)
        if CAN_PREEMPT:
            eventually(lambda: seen() == dict.fromkeys(nodes, 50))
        settle(project, [] if CAN_PREEMPT else ["kaiwo/idle-source"])
    project.kubectl("delete", "pods", "--all", "-n", "team")


def test_with_no_stack_what_cannot_be_known_needs_a_waiver(project):
    by_hand = (project.command, "verify", "--context=sandbox", "--json")
    report = json.loads(project.run(*by_hand, env={"PULUMI_BACKEND_URL": "none"}, status=1).stdout)
    assert {row["name"] for row in report["rows"] if row["status"] != "pass"} == {"forwarding", "store", "airm"}
    assert report["missing_waivers"] == ["store", "airm"]
    project.run(*by_hand, "--waive=store,airm", env={"PULUMI_BACKEND_URL": "none"})
    assert "cluster-unreadable" in project.run(project.command, "verify", "--context=other", status=1).stdout


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_fault_shows_as_its_root_cause(project, fault):
    settle(project)
    with fault.plant(project):
        settle(project, fault.causes.split(), fault.evidence)
        if fault.all_ready:
            eventually(
                lambda: (
                    not has(
                        project.kubectl("get", "pods", "-A", "--field-selector=status.phase!=Succeeded").splitlines(),
                        " 0/",
                    )
                )
            )


@pytest.mark.parametrize("with_stack", [True, False])
def test_the_command_that_drift_prints_puts_it_back(project, with_stack):
    def drift():
        rows = (
            project.verify()
            if with_stack
            else checklist.run(checklist.read(project.sandbox.api(), None, VerifyOptions()))
        )
        return [
            each.message for row in rows for each in row.findings if each.code == "drift" and "kuberay" in each.message
        ]

    settle(project)
    project.kubectl(
        "set", "image", "deployment/kuberay-operator", "*=quay.io/kuberay/operator:v1.4.3", "-n", "kuberay-system"
    )
    [message] = drift()
    assert "].image" in message
    project.run(
        *shlex.split(message.rpartition("To put it back: ")[2]), stdin="y\n", env={"PULUMI_STACK": project.stack}
    )
    assert drift() == []


def test_the_bundle_holds_no_secret_even_when_the_agent_logs_its_own(project, tmp_path):
    with together(secret("password", PASSWORD + "\n"), restarted("app=agent-agent", "airm"))(project):
        eventually(
            lambda: PASSWORD in project.kubectl("logs", "-n", "airm", "-l", "app=agent-agent", "--ignore-errors")
        )
        output = project.cli("verify", "--bundle", tmp_path / "bundle.zip", status=1).stdout
    with zipfile.ZipFile(tmp_path / "bundle.zip") as bundle:
        contents = {name: bundle.read(name).decode() for name in bundle.namelist()}
    assert {"findings.json", "versions.json", "events/airm.txt"} <= contents.keys()
    assert has(contents.values(), "amqp://[secret]@127.0.0.1", "invalid control character")
    assert not re.search(f"{PASSWORD}|hunter2", output + str(contents))


def test_preflight_tells_the_ways_in_which_a_login_fails(project):
    assert found(project.findings("--probe"), "ok", "pass", "RabbitMQ", f"127.0.0.1:{project.broker_port}")
    address = Address("127.0.0.1", project.broker_port)
    assert broker.login(address, CLUSTER_ID, "wrong").code == "broker-password"
    assert broker.login(Address("127.0.0.1", 1), CLUSTER_ID, PASSWORD).code == "broker-unreachable"
    with mock.patch.object(broker, "COMMON_VHOST", "vh_gone"):
        refused = broker.login(address, CLUSTER_ID, PASSWORD)
    assert (refused.code, refused.message) == ("broker-vhost", f"127.0.0.1:{address.port} has no vhost vh_gone")
    clean = project.stack_file.read_text()
    project.configure(rabbitmqHost="127.0.0.1:1")
    try:
        findings = project.findings("--probe", status=1)
    finally:
        project.stack_file.write_text(clean)
    assert found(findings, "stop", broker.WRONG_PORT, "127.0.0.1:1")
    assert found(findings, "stop", "probe", "127.0.0.1:1")


def test_a_second_scraper_is_found(project):
    settle(project)
    try:
        with forwarding(lambda jobs: jobs.append(jobs[0] | {"job_name": "again"}))(project):
            settle(project, {"forwarding/samples-doubled"}, "32 series for 16 GPUs")
    finally:
        # The store would keep the second series for five minutes. In the sandbox, a new pod has an empty volume.
        project.kubectl("delete", "pod", "airm-metrics-store-0", "-n", "airm-metrics", "--wait=false")
    settle(project)
