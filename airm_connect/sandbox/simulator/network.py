"""The pods' network, as an HTTP proxy on loopback: to an exporter by its IP, and to a real program by its Service."""

import http.client
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from urllib.parse import urlsplit

from airm_connect.sandbox.simulator import agent, exporter, programs
from airm_connect.sandbox.simulator.egress import Handler
from airm_connect.sandbox.simulator.world import World


def serve(world: World) -> str:
    class Proxy(Handler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            pod = world.at(url.hostname or "")
            if pod and any(url.port == port["containerPort"] for port in pod["spec"]["containers"][0].get("ports", ())):
                self.answer(exporter.scrape(world, pod).encode(), "text/plain; version=0.0.4")
            else:
                self.do_POST()

        def do_POST(self) -> None:
            url = urlsplit(self.path)
            if url.path.startswith("/services/"):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                self.answer(b"", status=agent.answer(world, self.command, *url.path.split("/", 4)[2:]))
                return
            for pod in (*world.running("prometheus"), *filter(programs.is_heartbeat_probe, world.running("busybox"))):
                # A request to the proxy itself stands for the store's NodePort.
                service = (
                    f"{pod['metadata']['labels'].get('app.kubernetes.io/name')}.{pod['metadata']['namespace']}.svc"
                )
                if url.hostname == service or (url.hostname is None and pod["spec"].get("subdomain")):
                    body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                    connection = http.client.HTTPConnection(programs.address(pod), url.port or 9090, timeout=30)
                    headers = dict(self.headers) | {"Accept-Encoding": "identity"}
                    with suppress(ConnectionRefusedError):  # The probe has no process where BusyBox is missing.
                        connection.request(self.command, f"{url.path}?{url.query}", body, headers)
                        response = connection.getresponse()
                        self.answer(response.read(), response.getheader("Content-Type", ""), response.status)
                        return
            self.send_error(HTTPStatus.BAD_GATEWAY, "the sandbox has no such address")

    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
