"""Starts and stops one sandbox. Everything listens on loopback, and nothing dials any other address."""

import os
import secrets
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from airm_connect.errors import ConnectError
from airm_connect.kube import manifests
from airm_connect.kube.client.api import Api
from airm_connect.sandbox import processes
from airm_connect.sandbox.pki import Authority

CONTEXT = "sandbox"
_PROCESSES = 5


@dataclass(frozen=True)
class Sandbox:
    folder: Path

    @property
    def kubeconfig(self) -> Path:
        return self.folder / "kubeconfig"

    @property
    def egress_socket(self) -> Path:
        return self.folder / "egress"

    @property
    def runs_jobs(self) -> bool:
        """Tell whether the real Kueue and Kaiwo's scheduler run, without which no job of a project starts."""
        return (self.folder / "runs-jobs").exists()

    @property
    def proxy(self) -> str:
        """Return the URL of the HTTP proxy that leads to pods and Services."""
        return (self.folder / "proxy").read_text()

    def api(self) -> Api:
        return Api(CONTEXT, str(self.kubeconfig))

    def is_running(self) -> bool:
        return len(list(processes.running(self.folder))) == _PROCESSES

    def delete(self) -> None:
        processes.stop(self.folder)
        for folder in (self.folder / "broker", *self.folder.glob("pods/*")):
            processes.stop(folder)
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self, nodes: int = 2, *, runs_jobs: bool = False) -> None:
        self.delete()
        self.folder.mkdir(parents=True, mode=0o700)
        if runs_jobs:
            (self.folder / "runs-jobs").touch()
        try:
            authority = Authority.create(self.folder)
            self._start_api_server(authority, self._start_etcd())
            self._wait_for("/api/v1/namespaces/kube-system")
            self._start_controllers(authority, nodes)
            self._wait_for("/api/v1/namespaces/default/serviceaccounts/default")
            self._wait_for(f"/api/v1/nodes/gpu-{nodes}")
        except BaseException:
            processes.stop(self.folder)
            raise

    def _run(self, program: str, *flags: str, env: dict[str, str] | None = None) -> None:
        if not shutil.which(program):
            raise ConnectError(f"{program} is not on PATH. Run this command through `./dev run`.")
        processes.start(self.folder, program, program, *flags, env=env)

    def _wait_for(self, path: str) -> None:
        api = self.api()

        def exists() -> bool:
            try:
                return api.get(path) is not None
            except ConnectError:
                return False

        processes.wait_for(exists, f"{path}. The logs are in {self.folder}")

    def _start_etcd(self) -> str:
        clients, peers = (f"http://127.0.0.1:{processes.free_port()}" for _ in range(2))
        self._run(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
        )
        return clients

    def _start_api_server(self, authority: Authority, etcd: str) -> None:
        port = processes.free_port()
        token = secrets.token_hex(16)
        serving = authority.issue("localhost")
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(authority.certificate)}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": CONTEXT,
            "clusters": [{"name": CONTEXT, "cluster": cluster}],
            "users": [{"name": CONTEXT, "user": {"token": token}}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
        }
        # Calls to webhooks and pods go to the simulator's socket, not to their addresses.
        connection = {
            "proxyProtocol": "HTTPConnect",
            "transport": {"uds": {"udsName": str(self.egress_socket)}},
        }
        egress = {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        }
        self.kubeconfig.touch(mode=0o600)
        self.kubeconfig.write_text(manifests.dump(kubeconfig))
        (self.folder / "egress.yaml").write_text(manifests.dump(egress))
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self._run(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={port}",
            f"--tls-cert-file={serving}",
            f"--tls-private-key-file={serving}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
            f"--service-account-key-file={authority.key}",
            f"--service-account-signing-key-file={authority.key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged",
            "--disable-admission-plugins=TaintNodesByCondition",
            "--enable-aggregator-routing",
            f"--egress-selector-config-file={self.folder / 'egress.yaml'}",
            env={
                # For webhooks whose controllers would inject a CA of their own.
                "SSL_CERT_FILE": str(authority.certificate),
                # By default, a quarter of its time goes on collecting garbage.
                "GOGC": "400",
                "GOMEMLIMIT": os.environ.get("GOMEMLIMIT", "2GiB"),
            },
        )

    def _start_controllers(self, authority: Authority, nodes: int) -> None:
        shared = (f"--kubeconfig={self.kubeconfig}", "--secure-port=0", "--leader-elect=false")
        self._run("kube-scheduler", *shared, "--kube-api-qps=200")
        self._run(
            "kube-controller-manager",
            *shared,
            "--controllers=*,-node-lifecycle-controller",  # Simulated nodes send no heartbeat.
            f"--root-ca-file={authority.certificate}",
            "--kube-api-qps=200",
        )
        processes.start(
            self.folder, "simulator", sys.executable, "-m", "airm_connect.sandbox.simulator", self.folder, str(nodes)
        )
