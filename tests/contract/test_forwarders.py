"""The forwarders that no test can run, against their references; and the simulated exporter against the real one."""

import json
import re
from pathlib import Path

import pytest
import yaml
from pydantic import SecretStr

from airm_connect import airm
from airm_connect.parts.forwarder import alloy, images, pod_monitor, vector
from airm_connect.parts.forwarder.pipeline import Pipeline
from airm_connect.parts.kit.install import Phase
from airm_connect.parts.kit.record import ExporterSet
from tests.contract.upstream import CONTRACTS, assert_fits, charts, crd_in
from tests.support import CERTIFICATE, PRIVATE_KEY, config, exporters, install

REFERENCE = Path(__file__).with_name("forwarder-options.yaml")
TYPES = {
    "string": str,
    "secret": str,
    "duration": str,
    "condition": str,
    "bool": bool,
    "int": int,
    "uint": int,
    "number": int | float,
    "float": int | float,
    "array": list,
    "list": list,
    "map": dict,
    "object": dict,
}


def pipelines():
    metrics = {
        "remoteWriteUrl": "https://store/write",
        "tenant": "t",
        "ca": CERTIFICATE,
        "clientCertificate": CERTIFICATE,
        "send": "airm",
    }
    for login, secret in (({"username": "me"}, "metricsPassword"), ({}, "metricsToken")):
        settings = config(metrics=metrics | login, metricsClientKey=SecretStr(PRIVATE_KEY), **{secret: SecretStr("pw")})
        yield Pipeline(settings.metrics, settings, exporters(settings), "gpu-dev", "airm")


def options(prefix, body):
    for name, value in body.items():
        blocks = value if isinstance(value, list) else [value]
        if isinstance(blocks[0], dict) and name != "headers":
            yield from (option for block in blocks for option in options(f"{prefix}/{name}", block))
        else:
            yield f"{prefix}/{name}", value


def used_options():
    for pipeline in pipelines():
        for component, body in alloy.components(pipeline).items():
            yield from options(f"alloy/{component}", body)
        yield from options("alloy/prometheus.scrape", alloy.probe_scrape(pipeline))
        for section in ("sources", "transforms", "sinks"):
            for body in vector.config(pipeline, ExporterSet())[section].values():
                yield from options(f"vector/{section}/{body.pop('type')}", body)


def test_alloy_and_vector_know_every_option_that_we_set():
    reference = yaml.safe_load(REFERENCE.read_text())
    assert images.ALLOY.endswith(f":{reference['versions']['alloy']}")
    assert f":{reference['versions']['vector'].removeprefix('v')}-" in images.VECTOR
    used = list(used_options())
    assert {name.partition("/")[0] for name, _ in used} == {"alloy", "vector"}
    for name, value in used:
        kind = reference[name]
        if isinstance(kind, list):
            assert value in kind, name
        elif not isinstance(value, alloy.Expression):
            assert isinstance(value, TYPES[kind]), name


@pytest.mark.shared
def test_the_pod_monitor_fits_the_real_schema():
    crd = crd_in(CONTRACTS / "prometheus-operator-crds-23.0.0", "podmonitors.monitoring.coreos.com")
    of_exporters, of_probe = pod_monitor.pod_monitors(next(pipelines()))
    assert_fits(of_exporters, crd)
    assert_fits(of_probe, crd)


@pytest.mark.upstream
@pytest.mark.parametrize("chart", charts("externalSecrets"))
@pytest.mark.parametrize(
    "backend",
    [
        {"aws": {"region": "eu-north-1", "auth": "keys"}},
        {"aws": {"region": "eu-north-1", "auth": "irsa", "roleArn": "arn:aws:iam::123456789012:role/airm"}},
        {"aws": {"region": "eu-north-1", "roleArn": "arn:aws:iam::123456789012:role/airm"}},
        {"vault": {"server": "https://vault", "role": "airm", "namespace": "a", "ca": CERTIFICATE}},
        {"existing": {"name": "site"}},
    ],
    ids=["keys", "irsa", "pod-identity", "vault", "existing"],
)
def test_secret_stores_fit_the_real_schemas(chart, backend):
    keys = (
        dict.fromkeys(("awsAccessKeyId", "awsSecretAccessKey"), SecretStr("k"))
        if "keys" in str(backend.get("aws"))
        else {}
    )
    chain = install(
        "agent",
        secretStore={"key": "airm"} | backend,
        components={"externalSecrets": {"version": chart.version}},
        rabbitmqUsername=None,
        rabbitmqPassword=None,
        **keys,
    ).in_phase(Phase.CREDENTIALS)
    assert chain[-1]["kind"] == "ExternalSecret"
    for obj in (obj for obj in chain if obj["apiVersion"] != "v1"):
        assert_fits(obj, chart.crd(f"{obj['kind'].lower()}s.external-secrets.io"))


@pytest.mark.shared
def test_the_simulated_exporter_labels_a_series_as_the_real_one_does():
    exporter = pytest.importorskip("airm_connect.sandbox.simulator.exporter", reason="needs the sandbox extra")

    def labels(lines):
        series = (line for line in lines if line.startswith("gpu_gfx_activity{"))
        found = [dict(re.findall(r'(\w+)="([^"]*)"', line)) | {"serial_number": "any"} for line in series]
        return sorted(found, key=lambda each: each["gpu_id"])

    settings = {
        "ExtraPodLabels": {"PROJECT_ID": "a", "WORKLOAD_ID": "b"},
        "CustomLabels": {"KUBE_CLUSTER_NAME": "demo"},
    }
    holder = {"metadata": {"name": "train-0", "namespace": "team"}, "spec": {"containers": [{"name": "main"}]}}
    real = labels((CONTRACTS.parent / "samples" / "exporter-v1.4.1.txt").read_text().splitlines())
    assert len(real) == 2
    assert labels(exporter.lines(json.dumps({"GPUConfig": settings}), "n1", 2, [holder])) == real


@pytest.mark.shared
def test_airms_queries_are_covered_by_our_list_and_the_simulator_invents_no_metric():
    exporter = pytest.importorskip("airm_connect.sandbox.simulator.exporter", reason="needs the sandbox extra")
    samples = CONTRACTS.parent / "samples"
    queries = " ".join(json.loads((samples / "airm-api" / "promql-seen.json").read_text()))
    queried = set(re.findall(r"\b((?:gpu|pcie)_\w+) ?\{", queries))
    served = set(re.findall(r"(?m)^(\w+)\{", (samples / "exporter-v1.4.1.txt").read_text()))
    assert "gpu_gfx_activity" in queried
    assert queried <= set(airm.METRICS)
    assert queried <= exporter.VALUES.keys() <= queried | served
