"""Runs tests/unit/test_changes.py on a real API server, and holds that file's recording to the server's answers.

With AIRM_RECORD=1 it writes the recording afresh.
"""

import base64
import inspect
import json
import os
import ssl
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from airm_connect.cluster import marks
from airm_connect.cluster import view as cluster_view
from airm_connect.kube.manifests import manifest, revealed
from airm_connect.plan.steps import NamespaceStep
from tests import recording
from tests.engine.harness import Project, eventually
from tests.small_stack import INSTALLED, NAMESPACE, PART, PULUMI, RECORDING, SmallStack
from tests.unit import test_changes

HERE = f"--namespace={NAMESPACE}"
OUR_CONFIG_MAP = "configmap/external-secrets-proxy-ca"


class Annotator(BaseHTTPRequestHandler):
    """A mutating webhook that adds an annotation to every object."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        patch = json.dumps([{"op": "add", "path": "/metadata/annotations/checked", "value": "admitted"}]).encode()
        response = {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}
        body = json.dumps(review | {"response": response | {"uid": review["request"]["uid"]}}).encode()
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class LiveCluster:
    """Installs the stack as `up` does, and then does to it what each state's name says."""

    def __init__(self, project, stack, cleanup):
        self.project, self.stack, self.cleanup = project, stack, cleanup
        self.chart = stack.project / PART.controller.filename(INSTALLED)
        self.recorders = {}
        for step in stack.preflight(cluster_view.View()).plan.steps:
            if isinstance(step, NamespaceStep):
                project.apply(step.body, manager="airm-connect")
        marks.write(project.sandbox.api(), PART.key, marks.Mark("prod", "token", NAMESPACE))

    def __call__(self, state):
        if list(self.recorders)[-1:] != [state]:
            assert state not in self.recorders, "keep the tests of one state together"
            self.install()
            kubeconfig = getattr(self, state.replace(",", "").replace("-", "_").replace(" ", "_"))()
            self.project.kubectl("rollout", "status", "deployment/controller", HERE)
            self.recorders[state] = recording.Recorder(
                "sandbox", str(kubeconfig or self.project.sandbox.kubeconfig), ours
            )
        return cluster_view.read(self.recorders[state])

    def helm(self, *arguments, **options):
        self.project.run("helm", *arguments, HERE, "--wait", **options)

    def install(self):
        kubectl = self.project.kubectl
        if self.recorders:
            self.cleanup.close()
            self.helm("uninstall", PART.name)
            kubectl("delete", OUR_CONFIG_MAP, HERE, "--ignore-not-found")
        self.project.apply(*self.stack.install.objects, manager=PULUMI)
        self.helm("install", PART.name, self.chart, "--values=-", stdin=json.dumps(revealed(self.stack.install.values)))
        # Pulumi's provider has Helm built in, and so writes Helm's record under its own name.
        record = kubectl("get", "secret", f"sh.helm.release.v1.{PART.name}.v1", HERE, "--output=json")
        kubectl("replace", "--force", "--field-manager=pulumi-resource-kubernetes", "-f", "-", stdin=record)
        eventually(lambda: "secretstores.external-secrets.io" in self.project.served())

    def installed(self):
        pass

    def edited(self):
        self.project.kubectl("patch", "deployment/controller", HERE, "-p", '{"spec": {"revisionHistoryLimit": 9}}')

    def edited_read_only(self):
        self.edited()
        self.project.kubectl("create", "clusterrole", "reader", "--verb=get,list", "--resource=*.*")
        return self.project.kubeconfig_with("reader", token=self.project.token_for("reader"))["KUBECONFIG"]

    def deleted(self):
        self.project.kubectl("delete", OUR_CONFIG_MAP, "serviceaccount/monitoring", HERE)

    def upgraded_by_hand(self):
        self.helm("upgrade", PART.name, self.chart, "--reuse-values", "--set=history=7,extra=true")

    def added_to(self):
        self.project.kubectl("patch", OUR_CONFIG_MAP, HERE, "-p", '{"data": {"password": "their own"}}')

    def behind_a_webhook(self):
        from airm_connect.sandbox.pki import Authority

        authority, tls = Authority.create(self.project.folder), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(authority.issue("localhost"))
        server = self.cleanup.enter_context(HTTPServer(("127.0.0.1", 0), Annotator))
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.cleanup.callback(server.shutdown)
        trusted = base64.b64encode(authority.certificate.read_bytes()).decode()
        hook = {
            "name": "annotator.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": trusted},
            "rules": [
                {"operations": ["UPDATE"], "apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"]}
            ],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        kind = "MutatingWebhookConfiguration"
        self.project.apply(manifest("admissionregistration.k8s.io/v1", kind, "annotator", webhooks=[hook]))
        self.cleanup.callback(self.project.kubectl, "delete", kind, "annotator")
        dry_run = (
            "patch",
            "deployment/controller",
            '-p={"spec": {"replicas": 1}}',
            HERE,
            "--dry-run=server",
            "--output=json",
        )
        eventually(lambda: "admitted" in self.project.kubectl(*dry_run), "the webhook to be called", seconds=15)


def ours(item):
    """Tell whether a listed object or API group has to do with the stack."""
    name, namespace = item["metadata"]["name"], item["metadata"].get("namespace")
    if namespace:
        return namespace == NAMESPACE and name not in ("default", "kube-root-ca.crt")
    return name in ("kube-system", NAMESPACE, "apps", "external-secrets.io", "secretstores.external-secrets.io")


def test_the_cases_hold_on_a_real_api_server_and_the_recording_has_its_answers(sandbox, tmp_path):
    project = Project(tmp_path / "project", sandbox, empty=True)
    stack = SmallStack(project.folder)
    with ExitStack() as cleanup:
        cluster = LiveCluster(project, stack, cleanup)
        for name, case in vars(test_changes).items():
            if name.startswith("test_"):
                with pytest.MonkeyPatch.context() as monkeypatch:
                    fixtures = {"stack": stack, "cluster": cluster, "monkeypatch": monkeypatch}
                    case(*(fixtures[name] for name in inspect.signature(case).parameters))
    answers = {state: recorder.answers for state, recorder in cluster.recorders.items()}
    if os.environ.get("AIRM_RECORD") == "1":
        recording.write(RECORDING, answers)
    assert answers == recording.read(RECORDING), "run this test with AIRM_RECORD=1"
