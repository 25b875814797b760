"""The real forwarders, on the config that `up` applied, writing to real stores."""

import base64
import http.client
import ssl
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from urllib.parse import unquote

import pytest
import requests

from airm_connect import airm
from airm_connect.errors import ConnectError
from airm_connect.kube.manifests import manifest, merge
from tests.engine import servers
from tests.engine.harness import Project, eventually
from tests.support import found

SECRET = 'hunter2${env:HOME}"'
WRITE_PATH = "/api/v1/write"
SIGNED_PATH = f"/hunter2{WRITE_PATH}?sig=hunter2&a=${{env:HOME}}'\\1"
OF_CLUSTER = '{kube_cluster_name="gpu-prod"}'


@pytest.fixture(scope="module")
def project(new_sandbox, mirror, tmp_path_factory):
    """Two nodes with exporters, and a workload of AIRM's that holds two GPUs."""
    with new_sandbox() as sandbox:
        project = Project(tmp_path_factory.mktemp("metrics") / "project", sandbox).init(mirror)
        project.only("certManager", "gpuOperator")
        project.configure(metrics={"remoteWriteUrl": "", "scrapeIntervalSeconds": 1})
        project.up()
        container = {"name": "main", "image": "train", "resources": {"limits": {"amd.com/gpu": 2}}}
        labels = {"airm.silogen.ai/project-id": "project-1", "airm.silogen.ai/workload-id": "workload-1"}
        project.apply(
            merge(manifest("v1", "Pod", "train", spec={"containers": [container]}), {"metadata": {"labels": labels}})
        )
        project.kubectl("wait", "pod/train", "--for=condition=Ready", "--timeout=120s")
        project.clean_config = project.stack_file.read_text()
        yield project


@pytest.fixture(autouse=True)
def clean_config(project):
    project.stack_file.write_text(project.clean_config)


class Gateway(ThreadingHTTPServer):
    """Stands before a store as a site's ingress would: TLS, a client certificate and a login. It can go down."""

    def __init__(self, authority, store_port, login):
        super().__init__(("127.0.0.1", 0), GatewayHandler)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.certificate)
        tls.load_cert_chain(authority.issue("gateway"))
        tls.verify_mode = ssl.CERT_REQUIRED
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.store_port, self.login = store_port, login
        self.tenants, self.down = set(), False
        threading.Thread(target=self.serve_forever, daemon=True).start()


class GatewayHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        gateway, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        status = 503 if (self.headers["Authorization"], unquote(self.path)) == gateway.login else 401
        if status == 503 and not gateway.down:
            gateway.tenants.add(self.headers["X-Scope-OrgID"])
            store = http.client.HTTPConnection("127.0.0.1", gateway.store_port)
            store.request("POST", WRITE_PATH, body, dict(self.headers))
            status = store.getresponse().status
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


def assert_airm_sees_the_cluster(query, project):
    def value(promql):
        return [series["value"][1] for series in query(promql)]

    eventually(lambda: all(value(f"count({name}{OF_CLUSTER})") == ["16"] for name in airm.METRICS), "16 GPUs")
    assert value(f"count(count by (gpu_uuid) (gpu_gfx_activity{OF_CLUSTER}))") == ["16"]
    assert value('count(gpu_clock{clock_type="GPU_CLOCK_TYPE_SYSTEM"})') == ["16"]
    by_node = {
        series["metric"]["hostname"]: series["value"][1] for series in query("count by (hostname) (gpu_used_vram)")
    }
    assert by_node == {"gpu-1": "8", "gpu-2": "8"}
    assert value(f'sum(up{OF_CLUSTER} and up{{job="amd-gpu-exporter"}})') == ["2"]
    [busy] = query('count by (project_id, workload_id, hostname, pod) (gpu_gfx_activity{workload_id!=""})')
    node = project.get("pod", "train")["spec"]["nodeName"]
    assert busy["metric"] == {"project_id": "project-1", "workload_id": "workload-1", "hostname": node, "pod": "train"}
    assert busy["value"][1] == "2"


@pytest.mark.parametrize(
    ("forwarder", "store", "login"),
    [
        ("prometheus-agent", "prometheus", "basic"),
        pytest.param(
            "opentelemetry",
            "victoriametrics",
            "basic",
            marks=[pytest.mark.full, pytest.mark.needs("otelcol", "victoria-metrics")],
        ),
        pytest.param(
            "prometheus-agent",
            "victoriametrics",
            "bearer",
            marks=[pytest.mark.full, pytest.mark.needs("victoria-metrics")],
        ),
        pytest.param("opentelemetry", "prometheus", "bearer", marks=[pytest.mark.full, pytest.mark.needs("otelcol")]),
    ],
)
def test_with_tls_a_login_a_tenant_and_an_outage(project, tmp_path, forwarder, store, login):
    from airm_connect.sandbox.pki import Authority
    from airm_connect.sandbox.processes import free_port

    port, authority = free_port(), Authority.create(tmp_path)
    certificate, _, key = authority.issue("client").read_text().partition("-----END CERTIFICATE-----\n")
    authorization = (
        f"Basic {base64.b64encode(f'a$b:{SECRET}'.encode()).decode()}" if login == "basic" else f"Bearer {SECRET}"
    )

    def query(promql):
        return requests.get(f"http://127.0.0.1:{port}/api/v1/query", {"query": promql, "nocache": 1}).json()["data"][
            "result"
        ]

    def sample_times():
        return [
            moment
            for series in query('gpu_gfx_activity{hostname="gpu-1",gpu_id="7"}[10m]')
            for moment, _ in series["values"]
        ]

    with ExitStack() as running:
        running.enter_context(servers.store(store, tmp_path, port))
        path = SIGNED_PATH if login == "bearer" else WRITE_PATH
        gateway = running.enter_context(Gateway(authority, port, (authorization, path)))
        address = f"https://127.0.0.1:{gateway.server_port}"
        if path == SIGNED_PATH:
            project.pulumi("config", "set", "--secret", "metricsRemoteWriteUrl", stdin=address + path)
        running.callback(gateway.shutdown)
        project.pulumi(
            "config", "set", "--secret", "metricsPassword" if login == "basic" else "metricsToken", stdin=SECRET
        )
        project.pulumi("config", "set", "--secret", "metricsClientKey", stdin=key)
        project.configure(
            metrics={
                "forwarder": forwarder,
                "remoteWriteUrl": address + WRITE_PATH,
                "tenant": "0123",
                "username": "a$b" if login == "basic" else "",
                "ca": authority.certificate.read_text(),
                "clientCertificate": f"{certificate}-----END CERTIFICATE-----",
                "send": "all" if login == "basic" else "airm",
            }
        )
        project.up()
        assert_airm_sees_the_cluster(query, project)
        assert gateway.tenants == {"0123"}
        assert bool(query("gpu_umc_activity")) == (login == "basic")
        assert query("gpu_health") and query("gpu_ecc_uncorrect_total")  # The alerts' own, even with `send: airm`.

        # Longer than the five seconds after which the Collector has been known to give up.
        gateway.down, began = True, time.time()
        time.sleep(10)
        gateway.down, ended = False, time.time()
        eventually(lambda: max(sample_times()) > ended, "samples from after the outage")
        # A busy machine may miss a scrape, but a lost batch would be five seconds or more.
        eventually(
            lambda: all(later - earlier < 3.5 for earlier, later in pairwise(sample_times()) if later > began),
            "the backlog",
        )
    assert "hunter2" not in project.export() + project.transcript
    assert "hunter2" not in str(project.get("configmaps,pods", "-n", "airm-metrics"))
    assert key.splitlines()[1] not in project.export() + project.transcript


def test_the_built_in_store_and_a_rollout_of_the_exporters(project):
    from airm_connect.sandbox import demo

    project.configure(metrics={"store": "built-in"})
    project.pulumi("config", "set", "--secret", "metricsPassword", stdin="built-in-hunter2")
    assert found(project.findings(status=1), "stop", "store-service")
    project.configure(metrics={"builtIn": {"serviceType": "NodePort"}})
    assert "StatefulSet" in project.cli("render").stdout
    project.up()

    def query(promql, password="built-in-hunter2"):
        return demo.query(promql, project.sandbox, password)

    assert_airm_sees_the_cluster(query, project)
    with pytest.raises(ConnectError, match="401"):
        query("up", "wrong")
    assert (
        project.outputs()["forAirmAdministrator"]["prometheusUrl"] == "http://airm-metrics-store.airm-metrics.svc:9090"
    )
    assert project.changes() == set()

    project.kubectl("delete", "pods", "-n", "kube-amd-gpu", "-l", airm.EXPORTER_POD_LABEL)
    replaced = time.time()
    eventually(lambda: len(query(f"timestamp(gpu_gfx_activity) > {replaced + 6}")) >= 16, "samples from the new pods")
    assert len(query("count_over_time(gpu_gfx_activity[1h])")) == 16

    project.configure(metrics={"builtIn": {"serviceType": "", "retentionDays": 8}})
    findings = project.findings(status=1)
    assert found(findings, "warn", "store-service")
    assert [finding.code for finding in findings if finding.level == "stop"] == ["retention"]
    project.stack_file.write_text(project.clean_config)
    assert found(project.findings(status=1), "stop", "store", "StatefulSet airm-metrics/airm-metrics-store")
