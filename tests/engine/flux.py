"""The real kustomize-controller. The tests play source-controller, and serve a folder as the repository."""

import hashlib
import json
import tarfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from airm_connect.kube import manifests
from airm_connect.kube.manifests import CRD, dig, manifest
from tests.contract.upstream import CONTRACTS
from tests.engine.harness import eventually
from tests.engine.servers import serving

KUSTOMIZATIONS = ("kustomizations.kustomize.toolkit.fluxcd.io", "-n", "flux-system")


def _watched(kind, plural):
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {"group": "source.toolkit.fluxcd.io", "names": {"kind": kind, "plural": plural}, "scope": "Namespaced"}
    return manifest("apiextensions.k8s.io/v1", CRD, f"{plural}.{spec['group']}", spec=spec | {"versions": [version]})


class Flux:
    def __init__(self, project, repository, folder, port):
        self.project, self.repository, self.folder, self.port = project, repository, folder, port

    def push(self):
        """Makes the repository's files its next revision, and waits until every step has applied that."""
        with tarfile.open(self.folder / "source.tar.gz", "w:gz", compresslevel=1) as archive:
            archive.add(self.repository, ".")
        digest = hashlib.sha256((self.folder / "source.tar.gz").read_bytes()).hexdigest()
        (self.folder / "source.tar.gz").rename(self.folder / digest)
        artifact = {
            "url": f"http://127.0.0.1:{self.port}/{digest}",
            "path": "source.tar.gz",
            "digest": f"sha256:{digest}",
            "revision": f"main@sha1:{digest[:40]}",
            "lastUpdateTime": "2026-01-01T00:00:00Z",
        }
        patch = ("--subresource=status", "--type=merge", "-p", json.dumps({"status": {"artifact": artifact}}))
        self.project.kubectl("patch", "gitrepository/airm-connect", "-n", "flux-system", *patch)

        def applied():
            assert self.failures() == []
            steps = self.project.get(*KUSTOMIZATIONS)
            return all(dig(each, "status", "lastAppliedRevision") == artifact["revision"] for each in steps)

        eventually(applied, f"Flux; see {self.folder}", 300, pause=3)

    def log(self):
        lines = (self.folder / "flux.log").read_text().splitlines()
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]

    def failures(self):
        return [entry for entry in self.log() if entry["level"] == "error"]


@contextmanager
def running(project, repository, folder):
    from airm_connect.sandbox import processes

    folder.mkdir()
    for name in ("flux-gitrepository.yaml", "flux-kustomization.yaml"):
        project.apply(*manifests.parse((CONTRACTS / "gitops" / name).read_bytes()))
    others = (_watched("OCIRepository", "ocirepositories"), _watched("Bucket", "buckets"))
    project.apply(*others, manifest("v1", "Namespace", "flux-system"))
    port = processes.free_port()
    flags = ("--metrics-addr=0", f"--health-addr=127.0.0.1:{port}", "--requeue-dependency=3s")
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server,
        serving(
            folder, "flux", port, "kustomize-controller", *flags, env={"KUBECONFIG": str(project.sandbox.kubeconfig)}
        ),
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield Flux(project, repository, folder, server.server_port)
        server.shutdown()
