"""A site with a mesh, a webhook on the host's network and a DNS domain of its own."""

import base64
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from airm_connect.kube import manifests
from airm_connect.kube.manifests import manifest, merge
from airm_connect.kube.namespaces import POD_SECURITY_LABEL, namespace_object
from airm_connect.kube.pod_security import exceeds_baseline
from tests.engine.harness import Project, eventually

ON_HOST = {"target": {"kind": "Deployment"}, "patch": {"spec": {"template": {"spec": {"hostNetwork": True}}}}}
PLAIN = {"containers": [{"name": "main", "image": "app"}]}


class Mesh(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        routes = {"name": "routes", "image": "mesh", "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}}
        patch = json.dumps([{"op": "add", "path": "/spec/initContainers", "value": [routes]}])
        answer = {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch.encode()).decode()}
        answer["uid"] = review.pop("request")["uid"]
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"response": answer}).encode())

    def log_message(self, *_):
        pass


@contextmanager
def mesh(project):
    from airm_connect.sandbox.pki import Authority

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(Authority(project.sandbox.folder).issue("localhost"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Mesh) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hook = {
            "name": "join.mesh.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}"},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        project.apply(manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "m", webhooks=[hook]))
        eventually(lambda: "NET_ADMIN" in str(dry_run(project, "default", PLAIN)))
        yield
        server.shutdown()


def dry_run(project, namespace, spec):
    pod = manifests.dump(manifest("v1", "Pod", "trial", namespace, spec=spec))
    return project.run("kubectl", "create", "--dry-run=server", "-o", "json", "-f", "-", stdin=pod, status=...)


def levels(project):
    ours = project.get("namespaces", "-l", "app.kubernetes.io/managed-by=airm-connect")
    return {obj["metadata"]["name"]: obj["metadata"]["labels"].get(POD_SECURITY_LABEL) for obj in ours}


def assert_baseline_is_judged_as_the_api_server_does(project, namespace):
    def container(**fields):
        return {"containers": [PLAIN["containers"][0] | fields]}

    contexts = [
        {"privileged": True},
        {"capabilities": {"add": ["CHOWN"]}},
        {"capabilities": {"add": ["NET_RAW"]}},
        {"seccompProfile": {"type": "Unconfined"}},
        {"appArmorProfile": {"type": "Unconfined"}},
        {"seLinuxOptions": {"type": "spc_t"}},
        {"seLinuxOptions": {"level": "s0"}},
    ]
    for spec in (
        *(container(securityContext=context) for context in contexts),
        container(ports=[{"containerPort": 80}]),
        container(ports=[{"containerPort": 80, "hostPort": 80}]),
        container(livenessProbe={"httpGet": {"host": "127.0.0.1", "port": 80}}),
        PLAIN | {"hostPID": True},
        PLAIN | {"volumes": [{"name": "certs", "hostPath": {"path": "/etc/ssl"}}]},
        PLAIN | {"securityContext": {"sysctls": [{"name": "net.core.somaxconn", "value": "9"}]}},
        PLAIN | {"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_keepalive_time", "value": "9"}]}},
    ):
        assert exceeds_baseline({"spec": spec}) == ("violates" in dry_run(project, namespace, spec).stderr), spec


def test_the_site_installs_and_only_its_own_level_stays(project, tmp_path):
    api = project.sandbox.api()
    for name in ("kuberay-system", "airm-metrics", "external-secrets"):  # As release 0.3.0 left them.
        api.create("/api/v1/namespaces", namespace_object(name, "restricted" if "metrics" in name else "baseline"))
    eventually(lambda: project.get("serviceaccount", "default", "-n", "kuberay-system"))
    assert_baseline_is_judged_as_the_api_server_does(project, "kuberay-system")
    project.kubectl("label", "--overwrite", "namespace", "external-secrets", f"{POD_SECURITY_LABEL}=privileged")
    corefile = ".:53 {\n  kubernetes lab.internal in-addr.arpa\n}\n"
    project.apply(manifest("v1", "ConfigMap", "coredns", "kube-system", data={"Corefile": corefile}))
    project.only("certManager", "externalSecrets", "kuberay")
    values = {"webhook": {"hostNetwork": True, "securePort": 10301}}
    project.configure(components={"certManager": {"values": values}, "kuberay": {"patches": [ON_HOST]}})

    with mesh(project):
        project.cli("export", "--format=flux", "--repo=https://git.example.com/a", "--path=a", "out")
        exported = [obj for file in project.folder.glob("out/**/*.yaml") for obj in manifests.parse(file.read_text())]
        homes = {obj["metadata"]["name"]: obj for obj in exported if obj["kind"] == "Namespace"}
        assert [name for name, obj in homes.items() if POD_SECURITY_LABEL in str(obj)] == ["kube-amd-gpu"]
        assert "kuberay-system" in homes and "external-secrets" not in homes
        project.up()
    assert {name: level for name, level in levels(project).items() if level} == dict.fromkeys(
        ("kube-amd-gpu", "external-secrets"), "privileged"
    )
    assert "lab.internal" in project.run("helm", "get", "values", "kuberay-operator", "-n", "kuberay-system").stdout


@pytest.mark.full
def test_a_strict_default_is_loosened_only_where_the_pods_need_it(new_sandbox, mirror, tmp_path, monkeypatch):
    from airm_connect.sandbox.control_plane import Sandbox

    settings = {"apiVersion": "pod-security.admission.config.k8s.io/v1", "kind": "PodSecurityConfiguration"}
    settings |= {"defaults": {"enforce": "restricted"}, "exemptions": {"namespaces": ["kube-system", "kube-public"]}}
    admission = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration"}
    file = tmp_path / "admission.yaml"
    file.write_text(manifests.dump(merge(admission, {"plugins": [{"name": "PodSecurity", "configuration": settings}]})))
    flags, run = {"kube-apiserver": [f"--admission-control-config-file={file}"]}, Sandbox._run
    monkeypatch.setattr(Sandbox, "_run", lambda *given, **more: run(*given, *flags.get(given[1], ()), **more))

    with new_sandbox() as sandbox:
        project = Project(tmp_path / "project", sandbox).init(mirror)
        project.only("externalSecrets", "kuberay")
        project.configure(components={"kuberay": {"patches": [ON_HOST]}})
        project.up()
        needed = {"kube-amd-gpu": "privileged", "kuberay-system": "privileged"}
        assert levels(project) == needed | {"external-secrets": "baseline", "airm-metrics": None}
        assert project.changes(env=project.login_for("preview")) == set()

        with mesh(project):
            project.up()
        assert set(levels(project).values()) == {"privileged"}
