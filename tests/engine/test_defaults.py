"""A stack that names no version, from `up` through `verify` to `destroy`, each with the role that `rbac` prints."""

import base64
import json
import re
import shutil

import pytest

from airm_connect.charts import images
from airm_connect.kube import manifests
from airm_connect.kube.manifests import dig
from tests.engine.harness import Project, eventually
from tests.support import CLUSTER_ID, PASSWORD, found

pytestmark = pytest.mark.needs("kaiwo-operator", "rabbitmq")


@pytest.fixture(scope="module")
def mirror(mirror, stand_ins, tmp_path_factory):
    """A stand-in for each default version of which there is no real chart."""
    folder = tmp_path_factory.mktemp("charts")
    for charts in (stand_ins, mirror):
        shutil.copytree(charts, folder, dirs_exist_ok=True)
    return folder


@pytest.fixture(scope="module")
def stack(new_sandbox, mirror, tmp_path_factory):
    from airm_connect.sandbox import rabbitmq

    with new_sandbox() as sandbox:
        project = Project(tmp_path_factory.mktemp("defaults") / "project", sandbox).init(mirror)
        assert "version" not in project.stack_file.read_text()
        project.use_built_in_store(scrapeIntervalSeconds=1)
        project.configure(
            rabbitmqHost=f"127.0.0.1:{rabbitmq.start(sandbox.folder / 'broker', CLUSTER_ID, PASSWORD)}",
            inference={"storageClass": "nfs"},
        )
        project.kubectl("label", "nodes", "--all", "feature.node.kubernetes.io/amd-gpu=true")
        project.unpullable("aim-base")
        project.logins = {purpose: project.login_for(purpose) for purpose in ("preview", "verify", "up")}
        yield project


@pytest.fixture
def connected(stack):
    """Installed anew after a test that destroys it. The charts' DaemonSets are still not ready on either node."""
    if not stack.releases():
        stack.pulumi("up", "--yes", env=stack.logins["up"])
    return stack


def test_up_waits_for_nothing_on_gpu_nodes(connected):
    [detector] = connected.get("daemonsets", "-n", "aim-system")
    assert (detector["status"]["desiredNumberScheduled"], detector["status"]["numberReady"]) == (2, 0)
    assert {"operator": "Exists"} not in detector["spec"]["template"]["spec"]["tolerations"]
    strategies = {
        dig(each, "spec", "updateStrategy", "rollingUpdate", "maxUnavailable")
        for each in connected.get("daemonsets", "-A", "-l", "app.kubernetes.io/managed-by=Helm")
    }
    assert strategies == {"100%"}


def test_the_parts_are_set_up_for_a_cluster_that_is_not_airms_own(connected):
    [kaiwo] = connected.get("deployments", "-n", "kaiwo-system")
    assert connected.environment("kaiwo-system", kaiwo["metadata"]["name"]).get("GPU_PREEMPTION_ENABLED") != "true"
    assert images.named_in(connected.get("deployments", "-n", "external-secrets")) == {
        "ghcr.io/external-secrets/external-secrets:v0.15.1"
    }
    kserve = connected.get("configmap", "inferenceservice-config", "-n", "kserve-system")["data"]
    assert json.loads(kserve["ingress"])["disableIngressCreation"] is True
    spec = connected.get("aimclusterruntimeconfig", "default")["spec"]
    assert (spec["storage"]["defaultStorageClassName"], spec["labelPropagation"]["match"]) == (
        "nfs",
        ["airm.silogen.ai/*"],
    )


def by_name(objects):
    return {(obj["kind"], obj["metadata"]["name"]): obj for obj in objects}


def lacks(created, printed, path=""):
    """Each field that was printed and not created. A masked one need only be there, and Pulumi drops empty ones."""
    if isinstance(printed, dict) and isinstance(created, dict):
        for key, value in printed.items():
            yield from lacks(created.get(key), value, f"{path}.{key}")
    elif isinstance(printed, list) and isinstance(created, list) and len(printed) == len(created):
        yield from lacks(dict(enumerate(created)), dict(enumerate(printed)), path)
    elif printed != created and not (printed == "[secret]" and created) and (printed or created):
        yield path


def secret_in_the_cluster(project, obj):
    live = project.get("secret", obj["metadata"]["name"], "-n", obj["metadata"]["namespace"])
    data = live.get("data", {})
    return live | {"stringData": {key: base64.b64decode(value).decode() for key, value in data.items()}}


def test_what_up_created_is_what_render_prints(connected):
    """From Helm's records, Pulumi's state and the cluster, so that nothing here comes from the plan."""
    created = connected.get("customresourcedefinitions") + connected.get(
        "namespaces", "-l", "app.kubernetes.io/managed-by"
    )
    for name, release in connected.releases().items():
        record = json.loads(connected.run("helm", "status", name, "-n", release["namespace"], "-o", "json").stdout)
        created += manifests.parse(record["manifest"])
        for hook in record.get("hooks") or ():
            if hook["last_run"]["phase"] or "upgrade" in " ".join(hook["events"]):
                created += manifests.parse(hook["manifest"])
    ours = connected.objects_in_state()
    created += [secret_in_the_cluster(connected, obj) if obj["kind"] == "Secret" else obj for obj in ours]
    made = by_name(created)
    # Its release made it, and we noted on it what goes on its pods from the first change on.
    agent = ("Deployment", "agent-agent")
    noted = manifests.nested("spec.template.metadata.annotations", made[agent]["metadata"]["annotations"])
    made[agent] = manifests.merge(next(obj for obj in created if by_name([obj]).keys() == {agent}), made[agent] | noted)
    uid = connected.record()["clusterUid"]  # Which `render` cannot know.
    printed = by_name(manifests.parse(connected.cli("render").stdout.replace('cluster_uid=""', f'cluster_uid="{uid}"')))
    assert printed.keys() == made.keys()
    assert "airm-connect/credentials-digest" in printed[agent]["spec"]["template"]["metadata"]["annotations"]
    differing = {key: list(lacks(made[key], obj)) for key, obj in printed.items() if key[0] != manifests.CRD}
    assert {key: paths for key, paths in differing.items() if paths} == {}


def test_a_kind_that_nothing_serves_stops_preflight(connected):
    original = connected.stack_file.read_text()
    collector = {"scaleFromZero": {"gatewayMetricsCollector": {"enable": True}}}
    connected.configure(components={"aimEngine": {"values": collector}})
    try:
        assert found(
            connected.findings(status=1), "stop", "kind-unserved", "OpenTelemetryCollector (opentelemetry.io/v1beta1)"
        )
    finally:
        connected.stack_file.write_text(original)


def test_a_preview_only_reads_and_checks_all_that_it_can_and_up_names_a_right_that_it_lacks(connected):
    role = connected.get("clusterrole", "airm-connect-preview")
    assert {verb for rule in role["rules"] for verb in rule["verbs"]} == {"get", "list"}
    unchanged = connected.pulumi("preview", "--expect-no-changes", env=connected.logins["preview"])
    original, up_role = connected.stack_file.read_text(), connected.cli("rbac", "--for=up").stdout
    connected.configure(components={"externalSecrets": {"version": "0.19.2"}}, gpu={"testRunner": True})
    try:
        # The token that a login which only reads is given must hold for `up`.
        changed = connected.pulumi("preview", env=connected.logins["preview"], status=None)
        connected.configure(accept=re.search(r"one-way-\w+", changed)[0])
        assert found(connected.findings(env=connected.logins["up"]), "warn", "one-way")
        assert "objects last written in it: 0" in changed
        assert not re.search("Not checked|could not be|forbidden", unchanged + changed)
        connected.kubectl("apply", "-f", "-", stdin=up_role.replace("- deviceconfigs\n", "- others\n"))
        assert found(
            connected.findings(status=1, env=connected.logins["up"]),
            "stop",
            "rights-missing",
            "patch deviceconfigs.amd.com",
        )
    finally:
        connected.stack_file.write_text(original)
        connected.kubectl("apply", "-f", "-", stdin=up_role)


def test_verify_and_destroy_pass(connected):
    connected.cli("verify", "--wait=120", "--fail-on-drift", "--waive=airm", env=connected.logins["verify"])
    eventually(lambda: dig(connected.get("kaiwoqueueconfig", "kaiwo"), "status", "status") == "READY")
    [store] = [finding for finding in connected.findings("--destroy", status=1) if finding.level != "ok"]
    assert store.code == "store"

    uid = connected.record()["clusterUid"]
    connected.kubectl("delete", "configmap", "airm-connect", "-n", "kube-system")
    findings = connected.findings("--destroy", status=1)
    assert found(findings, "stop", "wrong-cluster", f"AIRM_RECLAIM={uid}")
    assert found(findings, "ok", "no-dependants", "Kaiwo")
    connected.up(env={"AIRM_RECLAIM": uid})

    connected.destroy(env=connected.logins["up"] | {"AIRM_ACCEPT": store.token})
    assert connected.releases() == {}
