"""A stack of one part, whose chart is tiny, for the tests of `ChangeSet`."""

import io
import tarfile
from dataclasses import replace

from pydantic import SecretStr

from airm_connect.changes.change_set import ChangeSet
from airm_connect.charts.staging import Staging
from airm_connect.cluster.view import View
from airm_connect.parts.external_secrets import PART
from airm_connect.parts.kit.last_applied import AppliedObject, LastApplied
from airm_connect.parts.kit.record import Facts
from airm_connect.plan import installs, outputs
from tests.support import CERTIFICATE, ROOT, config

RECORDING = ROOT / "tests" / "unit" / "recorded" / "changes.jsonl"
NAMESPACE = "external-secrets"
PULUMI = "pulumi-kubernetes-0a1b2c3d"
"""The field manager of the objects that Pulumi's provider applies."""
TOKEN = "first-t0ken"
OLDER, INSTALLED, NEWER, ONE_WAY = "0.14.0", "0.15.1", "0.16.0", "0.19.2"

_VALUES = "{logLevel: info, history: 3, monitoring: true, extra: false}"
_TEMPLATE = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller}
spec:
  replicas: 0
  revisionHistoryLimit: {{ .Values.history }}
  selector: {matchLabels: {app: controller}}
  template:
    metadata: {labels: {app: controller}}
    spec:
      containers:
        - name: main
          image: example.com/controller:{{ .Chart.Version }}
          env: [{name: LOG_LEVEL, value: {{ .Values.logLevel }} }, {name: TOKEN, value: {{ .Values.token }} }]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: secretstores.external-secrets.io}
spec:
  group: external-secrets.io
  scope: Namespaced
  names: {kind: SecretStore, plural: secretstores}
  versions:
    - name: {{ semverCompare ">=0.17" .Chart.Version | ternary "v1" "v1beta1" }}
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object}}
{{- range $name, $wanted := pick .Values "monitoring" "extra" }}{{ if $wanted }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }} }
{{- end }}{{ end }}
"""


class SmallStack:
    def __init__(self, project):
        self.project = project
        for version in (OLDER, INSTALLED, NEWER, ONE_WAY):
            files = {
                "Chart.yaml": f"{{apiVersion: v2, name: {PART.name}, version: {version}}}",
                "values.yaml": _VALUES,
                "templates/all.yaml": _TEMPLATE,
            }
            with tarfile.open(project / PART.controller.filename(version), "w:gz") as archive:
                for name, text in files.items():
                    member = tarfile.TarInfo(f"{PART.name}/{name}")
                    member.size = len(text)
                    archive.addfile(member, io.BytesIO(text.encode()))

        first = self._against(View(), LastApplied({}))
        [self.install] = first.installs
        record = outputs.describe(first.context, first.installs)
        record |= {"steps": first.plan.digests, "revisions": {PART.key: 1}}
        own = tuple(AppliedObject(obj, PART.component_type, PULUMI, False) for obj in self.install.objects)
        self.state = LastApplied(record, own)
        """What Pulumi holds after an `up` with no setting changed."""

    def preflight(self, view, **settings):
        """Return the change set as a Pulumi program has it: with the last outputs, but without the state."""
        return self._against(view, LastApplied(self.state.outputs), **settings)

    def diff(self, view, **settings):
        return self.preflight(view, **settings).with_state(self.state)

    def _against(self, view, last_applied, token=TOKEN, values=None, **settings):
        stack_config = config(
            chartMirror=str(self.project),
            httpsProxy="http://proxy.example.com:3128",
            proxyCa=CERTIFICATE,  # For one object of our own, beside the chart's.
            components={PART.key: {"values": {"token": "((secret-token))"} | (values or {}), **settings}},
            **{"secret-token": SecretStr(token)},
        )
        staging = Staging(self.project, "prod", stack_config)
        # As if adopted, so that the chart's objects reach the cluster without a post-renderer.
        facts = Facts(adopted=(PART.key,), awaiting_version=(PART.key,), default_pod_security="privileged")
        context = replace(installs.on_empty_cluster(stack_config), facts=facts)
        return ChangeSet(view, last_applied, context, staging, [PART])
