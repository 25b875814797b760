"""`verify`'s count of each GPU's series, with real scrapers and real stores and no cluster."""

import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests

from airm_connect.kube.manifests import dump
from airm_connect.parts.forwarder import store
from airm_connect.parts.kit.verify_context import VerifyContext, VerifyOptions
from tests.engine import servers
from tests.engine.harness import eventually
from tests.support import config, found
from tests.unit.views import gpu_node, view

STORES = ("prometheus", "victoriametrics")


class Exporter(BaseHTTPRequestHandler):
    def do_GET(self):
        from airm_connect.sandbox.simulator import exporter

        settings = '{"GPUConfig": {"Labels": ["GPU_UUID"], "CustomLabels": {"KUBE_CLUSTER_NAME": "gpu-dev"}}}'
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write("".join(exporter.lines(settings, "gpu-1", 16, self.server.holders)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def exporter():
    with ThreadingHTTPServer(("127.0.0.1", 0), Exporter) as server:
        server.holders = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.needs("prometheus", "victoria-metrics")
@pytest.mark.full
def test_a_series_that_ended_unmarked_passes_and_a_second_scraper_does_not(tmp_path, exporter):
    from airm_connect.sandbox.processes import free_port

    ports = {name: free_port() for name in STORES}
    urls = [f"http://127.0.0.1:{port}" for port in ports.values()]

    def scraper(name, job, interval):
        """It is killed when it ends, and so writes no staleness marker."""
        targets = [{"targets": [f"127.0.0.1:{exporter.server_port}"]}]
        writes = [{"url": f"{url}/api/v1/write", "queue_config": {"batch_send_deadline": "500ms"}} for url in urls]
        jobs = [{"job_name": job, "scrape_interval": interval, "static_configs": targets}]
        (tmp_path / f"{name}.yaml").write_text(dump({"scrape_configs": jobs, "remote_write": writes}))
        port = free_port()
        flags = [f"--config.file={tmp_path / name}.yaml", f"--storage.agent.path={tmp_path / name}"]
        flags += [f"--web.listen-address=127.0.0.1:{port}", "--scrape.discovery-reload-interval=100ms"]
        return servers.serving(tmp_path, name, port, "prometheus", "--agent", *flags)

    def everywhere(promql, count):
        answers = (requests.get(f"{url}/api/v1/query", {"query": promql, "nocache": 1}).json() for url in urls)
        return all(len(answer["data"]["result"]) == count for answer in answers)

    def verify(url):
        cluster = view(nodes=[gpu_node()])
        return list(store.samples(VerifyContext(cluster.api, cluster, [], config(), VerifyOptions(query_url=url))))

    with ExitStack() as running:
        for name, port in ports.items():
            (tmp_path / name).mkdir()
            running.enter_context(servers.store(name, tmp_path / name, port))
        with scraper("before", "ours", "1s"):
            eventually(lambda: everywhere("count_over_time(gpu_gfx_activity[5m]) > 3", 16), "the idle GPUs")
        exporter.holders = [{"metadata": {"name": "train", "namespace": "a"}, "spec": {"containers": [{"name": "c"}]}}]
        running.enter_context(scraper("after", "ours", "1s"))
        eventually(lambda: everywhere("count_over_time(gpu_gfx_activity[5m]) > 3", 17), "the busy GPU")
        assert everywhere("gpu_gfx_activity", 17)
        assert [
            [(finding.level, finding.message) for finding in verify(url) if finding.level != "ok"] for url in urls
        ] == [[], []]

        running.enter_context(scraper("second", "theirs", "3s"))
        eventually(lambda: all(found(verify(url), "stop", "samples-doubled", "gpu-1") for url in urls), "the fault")
