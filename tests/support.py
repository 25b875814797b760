"""What tests of every tier share."""

import os
from pathlib import Path

from pydantic import SecretStr

from airm_connect.charts import contents, helm
from airm_connect.kube import crd_text, manifests
from airm_connect.parts import gpu_operator
from airm_connect.parts.forwarder.pipeline import Exporters
from airm_connect.plan import installs as plan_installs
from airm_connect.validation import load

ROOT = Path(__file__).parent.parent
REAL_CHARTS = Path(os.environ["AIRM_CHARTS"]).resolve() if os.environ.get("AIRM_CHARTS") else None
CLUSTER_ID = "3f2b8c1e-7d4a-4e6b-9a05-c1d2e3f4a5b6"
PASSWORD = "5eed" * 16
SNIPPET = f'cluster-id="{CLUSTER_ID}"   \ncluster-secret="{PASSWORD}"\n  '
PRIVATE_KEY = "-----BEGIN PRIVATE KEY-----\nnot a real one\n-----END PRIVATE KEY-----\n"
CERTIFICATE = Path(__file__).with_name("example-ca.pem").read_text()


def config(**keys):
    """A valid stack config with `keys` changed, or removed by None."""
    keys = {
        "clusterName": "gpu-dev",
        "rabbitmqHost": "amqp://broker.example.com",
        "rabbitmqUsername": SecretStr(CLUSTER_ID),
        "rabbitmqPassword": SecretStr(PASSWORD),
        "metrics": {"remoteWriteUrl": "https://metrics.example.com/api/v1/write"},
        "kubernetes:context": "dev",
    } | keys
    return load.validate({key if ":" in key else f"airm-connect:{key}": value for key, value in keys.items()})


def installs(settings):
    return plan_installs.of(plan_installs.on_empty_cluster(settings))


def install(key, **keys):
    return next((each for each in installs(config(**keys)) if each.part.key == key), None)


def exporters(settings):
    return Exporters(*gpu_operator.exporters(plan_installs.on_empty_cluster(settings)))


def one(objects, kind, name=None):
    [found] = [obj for obj in objects if obj["kind"] == kind and name in (None, obj["metadata"]["name"])]
    return found


def found(findings, level, code, *names):
    """The findings of this level and code that mention each name: an object, a key or a version, never a phrase."""
    return [
        finding
        for finding in findings
        if (finding.level, finding.code) == (level, code) and all(name in str(finding) for name in names)
    ]


def helm_template(*arguments):
    return manifests.parse(helm.render(*arguments))


def whole_crds(file):
    return list(map(crd_text.opened, contents.crds_in(contents.bundle_text(file, "default"))))
