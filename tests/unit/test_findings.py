"""The findings of `verify` that need no cluster: each from its own check, beside a state that is fine."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import requests

from airm_connect.errors import Unreachable
from airm_connect.kube.manifests import manifest, merge
from airm_connect.parts.agent import connection, control_plane
from airm_connect.parts.forwarder import store
from airm_connect.parts.gpu_operator import capacity, exporter, node_faults
from airm_connect.parts.kaiwo import preemption
from airm_connect.parts.kit import symptoms
from airm_connect.parts.kit.verify_context import VerifyContext, VerifyOptions
from airm_connect.verify import checklist, parts
from tests.support import CLUSTER_ID, config, found
from tests.unit.views import Objects, deployment, gpu_node, installed, view

LABELS = 'gpu_id="0",gpu_uuid="u",kube_cluster_name="gpu-dev",project_id="",workload_id=""'
SERVED = "".join(f"{name}{{{LABELS}}} 1\n" for name in ("gpu_gfx_activity", "gpu_total_vram", "gpu_used_vram"))
AGENT = merge(
    deployment(
        "airm-agent:2.0.0", env={"RABBITMQ_HOST": "b", "KUBE_CLUSTER_NAME": "gpu-dev", "RABBITMQ_USER": CLUSTER_ID}
    ),
    {"spec": {"selector": {}}},
)


def subject(*, text="", pods=(), options=None, objects=None, **fields):
    """`text` is what every pod logs and serves."""
    api = Objects(objects or {})
    api.text = lambda *_, **__: text
    return VerifyContext(api, view(objects, **fields), list(pods), config(), options or VerifyOptions())


def pod(status=None, **labels):
    spec = {"nodeName": "gpu-1", "containers": [{"name": "main"}]}
    made = manifest("v1", "Pod", "it", "theirs", spec=spec, status={"phase": "Running"} | (status or {}))
    return merge(made, {"metadata": {"labels": labels}})


def ago(seconds):
    return (datetime.now(UTC) - timedelta(seconds=seconds)).isoformat()


def gpu_naming(bad):
    node = merge(gpu_node(), {"status": {"allocatable": {"amd.com/spx_nps1" if bad else "amd.com/gpu": "8"}}})
    return capacity.check(subject(nodes=[node]))


MIXED = {"devicePlugin": {"resourceNamingStrategy": "mixed"}}


def offering(name, resource, **labels):
    resources = {"amd.com/gpu": "0", resource: "8"}
    status = {"allocatable": resources, "capacity": resources}
    return merge(gpu_node(), {"metadata": {"name": name, "labels": labels}, "status": status})


def gpu_mixed(bad):
    node = offering("gpu-1", "amd.com/spx_nps1" if bad else "amd.com/gpu")
    return capacity.check(replace(subject(nodes=[node]), config=config(gpu=MIXED)))


def no_gpu_nodes(bad):
    return capacity.check(subject(nodes=[] if bad else [gpu_node()]))


def exporter_metrics(bad):
    served = SERVED.replace('gpu_uuid="u",', "") if bad else SERVED
    return exporter.served(
        subject(text=served, pods=[pod(**{"app.kubernetes.io/name": "metrics-exporter"})], nodes=[gpu_node()])
    )


def agent_log(bad):
    log = f"{ago(5 if bad else 120)} consumer error\n{ago(1)} heartbeat sent successfully\n"
    return connection.log(subject(text=log, pods=[pod()], deployments=[AGENT]))


def restarts(bad):
    ended = {"finishedAt": ago(60 if bad else 3600), "reason": "OOMKilled"}
    status = {"containerStatuses": [{"restartCount": 1, "state": {}, "lastState": {"terminated": ended}}]}
    return symptoms.of(subject(pods=[pod(status)]), AGENT)


def certificate(bad):
    mounting = merge(AGENT, {"spec": {"template": {"spec": {"volumes": [{"secret": {"secretName": "tls"}}]}}}})
    status = {"conditions": [{"type": "Ready", "status": "True"}], "notAfter": ago(60 if bad else -3600)}
    issued = manifest("cert-manager.io/v1", "Certificate", "tls", "theirs", spec={"secretName": "tls"}, status=status)
    checked = subject(
        objects={"/apis/cert-manager.io/v1/namespaces/theirs/certificates": [issued]}, deployments=[mounting]
    )
    checked.api.metadata = lambda _: {"name": "tls"}
    return parts.check(checked, checklist.PARTS["agent"])


def check_incomplete(bad):
    unreadable = {
        "/apis/kaiwo.silogen.ai/v1alpha1/kaiwoqueueconfigs/kaiwo": Unreachable("no answer") if bad else {"a": 1}
    }
    kaiwo = merge(deployment("kaiwo-operator:v0.2.1"), {"spec": {"selector": {}}})
    return next(
        row for row in checklist.run(subject(objects=unreadable, deployments=[kaiwo])) if row.name == "kaiwo"
    ).findings


def answering(monkeypatch, bad, body):
    def send(*_, **__):
        if bad:
            raise requests.ConnectionError
        response = requests.Response()
        response.status_code, response._content = 200, body.encode()
        return response

    monkeypatch.setattr(requests.Session, "send", send)


def store_unreachable(bad):
    with pytest.MonkeyPatch.context() as patch:
        answering(patch, bad, '{"data": {"result": []}}')
        return list(store.answers(subject(options=VerifyOptions(query_url="http://127.0.0.1:1"))))


def airm_unreachable(bad):
    with pytest.MonkeyPatch.context() as patch:
        answering(patch, bad, '{"id": "a", "status": "healthy", "name": "gpu-dev", "data": []}')
        options = VerifyOptions(airm_url="http://127.0.0.1:1", airm_token="token")
        return list(control_plane.check(subject(options=options, deployments=[AGENT])))


def store_unset(bad):
    with pytest.MonkeyPatch.context() as patch:
        answering(patch, False, '{"data": {"result": []}}')
        [row] = checklist.run(
            subject(options=VerifyOptions(query_url=None if bad else "http://127.0.0.1:1")), ["store"]
        )
        return row.findings


def airm_unset(bad):
    return control_plane.check(subject()) if bad else airm_unreachable(False)


def agent_command(bad):
    log = f"{ago(100)} {'handler failed' if bad else 'consuming'}\n{ago(1)} heartbeat sent successfully\n"
    return connection.log(subject(text=log, pods=[pod()], deployments=[AGENT]))


def log_short(bad):
    return connection.log(
        subject(text=f"{ago(10 if bad else 200)} message published\n", pods=[pod()], deployments=[AGENT])
    )


def gpu_labels(bad):
    labels = {"amd.com/gpu.device-id": "74a1", "beta.amd.com/gpu.product-name": "a"} | (
        {} if bad else {"amd.com/gpu.vram": "192G"}
    )
    return capacity.check(subject(nodes=[merge(gpu_node(), {"metadata": {"labels": labels}})]))


def idle_source(bad):
    env = {
        "GPU_PREEMPTION_ENABLED": "true",
        "GPU_PREEMPTION_METRICS_ENDPOINT": "http://store.it.svc.cluster.local:9090/federate",
    }
    asking = {"metadata": {"name": "team", "annotations": {"kaiwo.silogen.ai/gpu-preemption.threshold": "5"}}}
    services = {} if bad else {"/api/v1/namespaces/it/services/store": {"kind": "Service"}}
    checked = subject(objects=services, namespaces=[asking], deployments=[deployment("kaiwo-operator:v0.2.1", env=env)])
    return preemption.check(checked, checklist.PARTS["kaiwo"].signature)


def quota_metrics(bad):
    project = {"metadata": {"name": "team", "labels": {"airm.silogen.ai/project-id": "p"}}}
    with pytest.MonkeyPatch.context() as patch:
        answering(patch, False, json.dumps({"data": {"result": [] if bad else [{"metric": {}, "value": [0, "1"]}]}}))
        return list(store.answers(subject(options=VerifyOptions(query_url="http://127.0.0.1:1"), namespaces=[project])))


def release_failed(bad):
    fields = installed(externalSecrets="external-secrets/external-secrets")
    helm = {key: each._replace(status="failed" if bad else "deployed") for key, each in fields["helm"].items()}
    return parts.check(subject(**fields | {"helm": helm}), checklist.PARTS["externalSecrets"])


WITHOUT_A_CLUSTER = {
    check.__name__.replace("_", "-"): check
    for check in (
        agent_command,
        agent_log,
        gpu_labels,
        idle_source,
        log_short,
        quota_metrics,
        release_failed,
        airm_unreachable,
        certificate,
        check_incomplete,
        exporter_metrics,
        gpu_naming,
        gpu_mixed,
        store_unset,
        airm_unset,
        no_gpu_nodes,
        restarts,
        store_unreachable,
    )
}


@pytest.mark.parametrize("bad", [True, False])
@pytest.mark.parametrize("code", WITHOUT_A_CLUSTER)
def test_a_finding_appears_only_with_its_fault(code, bad):
    assert (code in [finding.code for finding in WITHOUT_A_CLUSTER[code](bad)]) is bad


def test_a_part_is_not_called_missing_without_saying_what_could_not_be_listed():
    [finding] = parts.check(subject(unread=("leases",)), checklist.PARTS["kaiwo"])
    assert finding.message == "Kaiwo is not installed, or runs under a name that only a list of leases would show"


def test_gpus_that_airm_cannot_count_fail_unless_their_own_pool_chose_mixed():
    pools = {"sliced": {"selector": {"pool": "sliced"}} | MIXED, "default": {"selector": {"pool": "default"}}}
    checked = subject(nodes=[offering(f"node-{pool}", "amd.com/cpx_nps4", pool=pool) for pool in pools])
    findings = list(capacity.check(replace(checked, config=config(gpu={"pools": pools}))))
    assert found(findings, "stop", "gpu-naming", "node-default")
    assert found(findings, "warn", "gpu-mixed", "node-sliced")
    assert not found(findings, "stop", "gpu-naming", "node-sliced")
    assert found(capacity.check(replace(checked, config=None)), "stop", "gpu-naming", "node-sliced", "node-default")


@pytest.mark.parametrize(("resource", "fails"), [("amd.com/gpu", True), ("amd.com/cpx_nps4", False)])
def test_airm_is_only_blamed_for_gpus_that_it_could_count(monkeypatch, resource, fails):
    answering(monkeypatch, False, '{"id": "a", "status": "healthy", "name": "gpu-dev", "data": []}')
    options = VerifyOptions(airm_url="http://127.0.0.1:1", airm_token="token")
    checked = subject(options=options, deployments=[AGENT], nodes=[offering("gpu-1", resource)])
    assert bool(found(control_plane.check(checked), "stop", "airm-metrics")) is fails


@pytest.mark.parametrize(("silent", "code"), [(True, "airm-unreachable"), (False, "check-incomplete")])
def test_airm_is_tried_before_there_is_an_agent(monkeypatch, silent, code):
    answering(monkeypatch, silent, '{"data": []}')
    options = VerifyOptions(airm_url="http://127.0.0.1:1", airm_token="token")
    assert [finding.code for finding in control_plane.check(subject(options=options))] == [code]


def test_a_network_card_is_no_gpu():
    counted = {"metadata": {"labels": {"beta.amd.com/gpu.device-id.74a1": "8"}}}
    node = merge(gpu_node(), counted | {"status": {"allocatable": {"amd.com/gpu": "6", "amd.com/nic": "8"}}})
    assert found(node_faults.check(subject(nodes=[node])), "warn", "gpus-missing", "gpu-1", "6 of 8")
    assert not subject(nodes=[{"metadata": {"name": "a"}, "status": {"capacity": {"amd.com/nic": "1"}}}]).gpu_nodes


@pytest.mark.parametrize(
    "status",
    [{}, {"conditions": [{"type": "Error", "status": "True", "reason": "NoMatchingNodes", "message": "none"}]}],
)
def test_a_pool_that_is_scaled_to_zero_is_no_failure(status):
    idle = merge(manifest("amd.com/v1alpha1", "DeviceConfig", "it", status=status), {"metadata": {"generation": 1}})
    assert [each.code for each in capacity.check(subject(device_configs=[idle]))] == ["no-gpu-nodes"]
    assert "device-config" in [each.code for each in capacity.check(subject(device_configs=[idle], nodes=[gpu_node()]))]


@pytest.mark.parametrize("named", [True, False])
def test_a_pod_on_a_second_partition_is_found_in_another_series(named):
    holder = merge(pod(), {"spec": {"containers": [{"resources": {"limits": {"amd.com/gpu": "1"}}}]}})
    second = f'gpu_used_vram{{{LABELS},gpu_partition_id="1",namespace="theirs",pod="{"it" * named}"}} 1\n'
    pods = [pod(**{"app.kubernetes.io/name": "metrics-exporter"}), holder]
    findings = exporter.served(subject(text=SERVED + second, pods=pods, nodes=[gpu_node()]))
    assert ("attribution" in [each.code for each in findings]) is not named


def test_a_busy_agents_heartbeat_is_found():
    lines = [f"{ago(90)} heartbeat sent successfully", *[f"{ago(80)} message published"] * 5000]
    checked = subject(pods=[pod()], deployments=[AGENT])
    checked.api.text = lambda _, tailLines=0, **__: "\n".join(lines[-int(tailLines) :])
    assert [each.code for each in connection.log(checked)] == ["pass"]


def test_a_crashed_agents_previous_log_is_read():
    waiting = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    crashed = pod({"conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": [waiting]})
    checked = subject(pods=[crashed], deployments=[AGENT])
    checked.api.text = lambda _, previous="", **__: "publisher connect failed: dial tcp" * bool(previous)
    assert [each.message for each in connection.log(checked)] == [
        "before it crashed: publisher connect failed: dial tcp"
    ]
