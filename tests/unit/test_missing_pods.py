"""Why a pod is missing, as `verify` and a waiting `up` tell it. The refusals are in the API server's own words."""

import pytest

from airm_connect.cluster import missing_pods, waits
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.manifests import manifest, merge
from airm_connect.parts.kit import symptoms
from airm_connect.verify import checklist
from tests.support import found
from tests.unit.test_findings import AGENT, ago, subject
from tests.unit.views import Objects, gpu_node

QUOTA = "exceeded quota: team-cap, requested: limits.memory=1Gi, used: limits.memory=8Gi, limited: limits.memory=8Gi"
EVENTS = "/api/v1/namespaces/theirs/events"
READ_ONLY = ApiError(403, 'pods is forbidden: User "ci" cannot create resource "pods" in API group ""')
LACKING = {
    "DaemonSet": {"desiredNumberScheduled": 2, "currentNumberScheduled": 1},
    "StatefulSet": {"replicas": 0},
    "Job": {},
    "CronJob": {},
    "Deployment": {"conditions": [{"type": "ReplicaFailure", "reason": "FailedCreate", "message": QUOTA}]},
}


def workload(kind, name="it", status=None):
    spec = {"selector": {}, "template": {"spec": {"containers": [{"name": "main", "image": "it"}]}}}
    obj = manifest("apps/v1", kind, name, "theirs", spec=spec, status=LACKING[kind] if status is None else status)
    return merge(obj, {"metadata": {"uid": name}})


def event(message=QUOTA, seconds=5, reason="FailedCreate"):
    return {"reason": reason, "message": message, "lastTimestamp": ago(seconds), "involvedObject": {"uid": "gone"}}


def answering(api, dry_run=READ_ONLY):
    def request(*_, query):
        assert query == {"dryRun": "All"}
        if dry_run:
            raise dry_run

    api.request = request
    return api


def refusal(obj, *events, dry_run=READ_ONLY):
    return missing_pods.refusal(answering(Objects({EVENTS: list(events)}), dry_run), obj)


@pytest.mark.parametrize("kind", LACKING)
def test_each_controllers_complaint_is_read(kind):
    assert "ResourceQuota team-cap in theirs" in refusal(workload(kind), event()).fix


@pytest.mark.parametrize(
    ("message", "named"),
    [
        ("failed quota: team-cap: must specify limits.cpu for: main", "LimitRange with defaults"),
        ("insufficient quota to match these scopes: [{PriorityClass In [system-node-critical]}]", "scopeSelector"),
        ("maximum cpu usage per Container is 1, but limit is 2", "Widen the LimitRange"),
        ('violates PodSecurity "baseline:latest": privileged', "pod-security.kubernetes.io/enforce"),
        ('admission webhook "rules.example" denied the request: {no}', '"rules.example"'),
        ("ValidatingAdmissionPolicy 'signed' with binding 'all' denied request: no", "'signed'"),
        ('failed calling webhook "mesh.example": no endpoints available', "mesh.example"),
        ('error looking up service account theirs/run: serviceaccount "run" not found', "ServiceAccount run"),
        ("no PriorityClass with name urgent was found", "PriorityClass urgent"),
        ("something new", "admit"),
    ],
)
def test_the_fix_names_what_refuses_the_pod(message, named):
    cause = refusal(workload("DaemonSet"), event(message))
    assert cause.evidence == message and named in cause.fix


@pytest.mark.parametrize(
    ("obj", "events"),
    [
        (workload("DaemonSet", status={"desiredNumberScheduled": 2, "currentNumberScheduled": 2}), [event()]),
        (workload("DaemonSet"), [event(seconds=60), event("Created pod", 30, "SuccessfulCreate")]),
        (workload("DaemonSet"), [event(seconds=3000)]),
        (workload("Deployment", status={}), [event()]),
        (workload("Job", status={"conditions": [{"type": "Complete", "status": "True"}]}), [event()]),
    ],
)
def test_a_fault_that_is_over_is_not_blamed(obj, events):
    assert not refusal(obj, *events)


def test_a_dry_run_outranks_the_last_event():
    lifted = refusal(workload("DaemonSet"), event(), dry_run=None)
    assert "quota" not in str(lifted).lower() and "kubectl annotate daemonset it" in lifted.advice
    replaced = refusal(workload("DaemonSet"), event(), dry_run=ApiError(403, "no PriorityClass with name a was found"))
    assert "PriorityClass a" in replaced.fix


def pod(name, node=None):
    unmet = [] if node else [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "full"}]
    spec = {"containers": [{"name": "main"}]} | ({"nodeName": node} if node else {})
    return manifest("v1", "Pod", name, "theirs", spec=spec, status={"conditions": unmet})


@pytest.mark.parametrize("is_pending", [False, True])
def test_a_held_back_pod_explains_its_own_node_and_no_other(is_pending):
    owned = {"metadata": {"ownerReferences": [{"kind": "DeviceConfig"}]}}
    daemon_sets = [merge(workload("DaemonSet", f"a-{name}"), owned) for name in ("device-plugin", "metrics-exporter")]
    nodes = [merge(gpu_node(), {"metadata": {"name": name}}) for name in ("no-driver", "no-pod")]
    pods = [pod("a-device-plugin-11111", "no-driver")]
    pods += [pod("a-device-plugin-22222"), pod("a-metrics-exporter-22222")] * is_pending
    objects = {EVENTS: [] if is_pending else [event()]}
    context = subject(objects=objects, nodes=nodes, daemon_sets=daemon_sets, pods=pods)
    answering(context.api)
    operator, exporter = (row.findings for row in checklist.run(context, ["gpu-operator", "exporter"]))
    assert len(found(operator, "stop", "pod-missing", "a-device-plugin", "full" if is_pending else "team-cap")) == 1
    caused = {finding.message for finding in operator + exporter if finding.caused_by == "gpu-operator/pod-missing"}
    assert {"no-pod offers 0", "no-driver (no exporter pod), no-pod (no exporter pod)"} <= caused
    assert "no-driver offers 0" not in caused


@pytest.mark.parametrize(("available", "level", "code"), [(0, "stop", "pod-down"), (1, "warn", "pod-missing")])
def test_a_deployment_that_is_refused_a_pod(available, level, code):
    context = subject()
    answering(context.api)
    deployment = merge(workload("Deployment"), {"status": {"availableReplicas": available}})
    [finding] = symptoms.of(context, deployment)
    assert (finding.level, finding.code) == (level, code) and "ResourceQuota team-cap" in finding.fix


def test_the_heartbeats_job_that_is_refused_its_pod():
    objects = {
        "/apis/batch/v1/namespaces/theirs/cronjobs": [workload("CronJob", "beat", {"active": [{"name": "beat-1"}]})],
        "/apis/batch/v1/namespaces/theirs/jobs": [workload("Job", "beat-1")],
        EVENTS: [event()],
    }
    context = subject(objects=objects)
    answering(context.api)
    assert found(symptoms.of_cron_jobs(context, AGENT), "stop", "pod-missing", "CronJob theirs/beat", "team-cap")


def test_a_role_that_may_not_list_jobs_skips_that_check():
    context = subject(objects={"/apis/batch/v1/namespaces/theirs/cronjobs": ApiError(403, "forbidden")})
    assert [finding.level for finding in symptoms.of_cron_jobs(context, AGENT)] == ["skip"]


@pytest.mark.parametrize("lacks", [False, True])
def test_a_waiting_run_tells_only_of_what_still_holds(lacks):
    objects = {
        "/apis/apps/v1/namespaces/theirs/daemonsets": [workload("DaemonSet", status=None if lacks else {})],
        "/apis/batch/v1/namespaces/theirs/jobs": ApiError(403, "forbidden"),
        EVENTS: [event()],
    }
    told = list(waits.why_stuck(answering(Objects(objects)), "theirs", "it"))
    assert ["ResourceQuota team-cap" in line for line in told] == [True] * lacks
