"""An API server, or a gateway before it, that fails now and then. The tests are one stack's life, in order."""

import json
import zipfile

import pytest

from airm_connect.charts import releases
from airm_connect.errors import ConnectError
from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import manifest, merge
from tests.engine import faulty
from tests.engine.harness import Project, eventually, has
from tests.support import found


@pytest.fixture(scope="module")
def flaky(new_sandbox, mirror, tmp_path_factory):
    with new_sandbox() as sandbox, faulty.gateway(sandbox) as gateway:
        gateway.project = project = Project(tmp_path_factory.mktemp("flaky") / "project", sandbox).init(mirror)
        project.only("certManager", "gpuOperator", "kuberay", "appwrapper")
        gateway.env = project.kubeconfig_with("through-gateway", server=gateway.url)
        yield gateway


@pytest.fixture(autouse=True)
def no_faults_left(flaky):
    yield
    flaky.choose, flaky.hidden_headers = lambda request: None, ()


@pytest.fixture
def api(flaky):
    return Api("sandbox", flaky.env["KUBECONFIG"], seconds=3)


@pytest.fixture
def installed(flaky):
    if not flaky.project.releases():
        flaky.project.up()
        eventually(lambda: results(flaky.project)["exporter"] == {"pass"}, pause=2)


def once(fault):
    faults = iter([fault])
    return lambda request: next(faults, None)


@pytest.mark.parametrize("fault", [*faulty.FAULTS, "stalled"])
def test_each_fault_is_ridden_out_and_never_read_as_absence(flaky, api, fault):
    path, name = "/api/v1/namespaces/default/configmaps", fault.replace(" ", "-")
    flaky.choose = once(fault)
    assert api.create(path, manifest("v1", "ConfigMap", name))["metadata"]["name"] == name
    flaky.choose = once(fault)
    assert name in [each["metadata"]["name"] for each in api.items(path)]
    flaky.choose = lambda request: fault
    with pytest.raises(ConnectError):
        api.items("/apis/apps/v1/deployments")


def test_a_kind_that_is_not_served_is_absent_even_without_the_servers_headers(flaky, api):
    flaky.hidden_headers = ("Audit-Id",)
    assert api.items("/apis/example.com/v1/namespaces/default/widgets") == []
    flaky.choose = lambda request: "no route" if "deployments" in request.path else None
    with pytest.raises(ConnectError, match="a gateway before"):
        api.items("/apis/apps/v1/deployments")


def results(project, *flags, **options):
    rows = json.loads(project.cli("verify", "--json", *flags, status=1, **options).stdout)["rows"]
    return {row["name"]: {each["code"] for each in row["results"]} for row in rows}


def test_with_one_request_in_ten_failing_the_results_are_the_same(flaky, tmp_path):
    project = flaky.project
    flaky.fail_one_in_ten(seed=1)
    assert project.findings(env=flaky.env) == project.findings()
    project.up(env=flaky.env)
    assert {each["revision"] for each in project.releases().values()} == {"1"}
    assert project.changes() == set()

    eventually(lambda: results(project)["exporter"] == {"pass"}, pause=2)
    assert results(project, f"--bundle={tmp_path / 'bundle.zip'}", env=flaky.env) == results(project)
    with zipfile.ZipFile(tmp_path / "bundle.zip") as bundle:
        logs = [bundle.read(name) for name in bundle.namelist() if name.startswith("logs/")]
    assert logs
    assert not any(b"Could not be read" in log for log in logs)
    assert flaky.faults.keys() >= {*faulty.FAULTS}


@pytest.mark.usefixtures("installed")
def test_throttling_is_no_dead_exporter_and_a_stall_ends_with_the_timeout(flaky):
    flaky.choose = lambda request: "throttled" if "/proxy/" in request.path else None
    assert results(flaky.project, "--timeout=5", env=flaky.env)["exporter"] == {"check-incomplete"}
    flaky.choose = lambda request: "stalled" if request.path.startswith("/api/v1/pods") else None
    assert results(flaky.project, "--timeout=3", env=flaky.env)["cert-manager"] == {"cluster-unreadable"}


@pytest.fixture
def vanishing_record(flaky, installed):
    """KubeRay's is listed, and deleted just as it is asked for."""
    api = flaky.project.sandbox.api()
    path = next(each.path for each in releases.latest(api).values() if each.name == "kuberay-operator")
    record = api.get(path)
    flaky.choose = lambda request: api.delete(path) if request.path == path else None
    yield
    flaky.choose = lambda request: None
    assert not api.get(path)
    api.create(path.rpartition("/")[0], merge(record, {"metadata": {"resourceVersion": ""}}))


@pytest.mark.usefixtures("vanishing_record")
def test_preflight_reads_again_when_a_release_is_deleted_under_it(flaky):
    findings = flaky.project.findings(env=flaky.env, status=...)
    assert found(findings, "warn", "release-gone", "KubeRay"), findings
    assert findings == flaky.project.findings()


@pytest.mark.usefixtures("vanishing_record")
def test_another_command_says_that_a_release_was_deleted_under_it(flaky):
    refusal = flaky.project.cli("diff", env=flaky.env, status=1).stderr
    assert has([refusal], "kuberay-system/kuberay-operator was deleted", "Run the command again")
    flaky.project.diff(env=flaky.env, status=0)


@pytest.mark.usefixtures("installed")
def test_our_providers_destroy_through_it(flaky):
    flaky.fail_one_in_ten(seed=2)
    flaky.project.destroy(env=flaky.env)
    assert (flaky.project.releases(), flaky.project.get("deployments", "-A")) == ({}, [])


@pytest.mark.full
def test_where_pulumis_own_provider_gives_up_the_next_run_completes(flaky):
    project = flaky.project
    flaky.fail_one_in_ten(seed=3, ours_only=False)
    project.up(env=flaky.env, status=...)
    project.up()
    assert [each["status"] for each in project.releases().values()] == ["deployed"] * 3
    assert project.changes() == set()
    project.destroy(env=flaky.env, status=...)
    project.destroy()
    assert (project.releases(), project.get("deployments", "-A")) == ({}, [])
