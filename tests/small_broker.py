"""The first steps of a broker's handshake, as AMQP 0-9-1 has them. It refuses every login."""

import socket
import socketserver
import threading
from contextlib import contextmanager

from pika import frame, spec


def resolve_to_loopback(monkeypatch):
    """Have every name lead to this machine, so that an address can look remote and nothing else is dialled."""
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest, **named: resolve("127.0.0.1", *rest, **named))


@contextmanager
def serving(greeting=None):
    """Its `heard` holds all that clients have sent. With `greeting`, it says that in place of Connection.Start."""
    start = frame.Method(0, spec.Connection.Start(server_properties={"capabilities": {}}, mechanisms="PLAIN"))
    refusal = frame.Method(0, spec.Connection.Close(403, "ACCESS_REFUSED", 0, 0))

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            server.heard += self.request.recv(4096)
            self.request.sendall(start.marshal() if greeting is None else greeting)
            if greeting is None and (login := self.request.recv(4096)):
                server.heard += login
                self.request.sendall(refusal.marshal())
                self.request.recv(4096)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.port, server.handle_error = b"", server.server_address[1], lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
