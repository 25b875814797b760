"""`mirror`, then `up`: from a Helm repository, through a proxy, into a private registry."""

import base64
import json
import re
import shutil
import sys

import pytest
from pydantic import SecretStr

from airm_connect.charts import images
from airm_connect.charts.staging import Staging
from airm_connect.delivery import render
from airm_connect.kube import manifests
from airm_connect.parts.registry import PARTS
from airm_connect.plan.graph import Plan
from airm_connect.preflight import charts as chart_checks
from tests.engine import servers
from tests.engine.harness import chart_of
from tests.engine.servers import PROXIED_LOOPBACK, REGISTRY_PASSWORD
from tests.support import config, found, installs

KEYS = ("certManager", "gpuOperator", "appwrapper", "gatewayApi")


@pytest.mark.needs("docker-registry", "tinyproxy")
def test_mirror_and_up_through_a_proxy(project, mirror, tmp_path):
    from airm_connect.sandbox.pki import Authority
    from airm_connect.sandbox.processes import free_port

    repository, carried = tmp_path / "repository", tmp_path / "carried"
    repository.mkdir()
    for part in (PARTS[key] for key in KEYS):
        for source in part.sources:
            shutil.copy(chart_of(mirror, part, source), repository)
    project.run("helm", "repo", "index", repository)
    project.only(*KEYS)
    authority = Authority.create(tmp_path)
    repository_port, registry_port, proxy_port = free_port(), free_port(), free_port()
    web_server = (
        sys.executable,
        "-m",
        "http.server",
        "--bind=127.0.0.1",
        f"--directory={repository}",
        str(repository_port),
    )
    proxy, registry = f"http://127.0.0.1:{proxy_port}", f"{PROXIED_LOOPBACK}:{registry_port}"
    project.env |= {
        "HTTP_PROXY": proxy,
        "HTTPS_PROXY": proxy,
        "NO_PROXY": "127.0.0.1",
        "HELM_CONFIG_HOME": str(tmp_path / "helm"),
    }

    with (
        servers.proxy(tmp_path, proxy_port),
        servers.serving(tmp_path, "repository", repository_port, *web_server),
        servers.registry(tmp_path, registry_port, authority.issue(PROXIED_LOOPBACK)),
    ):
        project.cli("mirror", str(carried), "--prove", "--from", f"http://{PROXIED_LOOPBACK}:{repository_port}")
        requests = (tmp_path / "requests.log").read_text()
        assert all(f"/{file.name} HTTP" in requests for file in repository.iterdir())
        listed = set((carried / "images.txt").read_text().split())
        assert {
            "docker.io/rocm/device-metrics-exporter:v1.4.1",
            "docker.io/rocm/dev-ubuntu-24.04:7.2.4",
        } <= listed

        # The commands that copy the images, with a skopeo that only reports.
        (tmp_path / "skopeo").write_text('#!/bin/sh\necho "$@"\n')
        (tmp_path / "skopeo").chmod(0o755)
        copies = project.run(
            carried / "copy-images.sh", "images.example.com/airm", env={"PATH": f"{tmp_path}:{project.env['PATH']}"}
        )
        copied = {line.split()[-1].removeprefix("docker://") for line in copies.stdout.splitlines()}
        assert len(copied) == len(listed)

        trust = ("--ca-file", str(authority.certificate), "--registry-config", str(tmp_path / "login.json"))
        project.run(
            "helm",
            "registry",
            "login",
            registry,
            "--username=mirror",
            "--password-stdin",
            *trust,
            stdin=REGISTRY_PASSWORD,
        )
        project.run(carried / "push-charts.sh", f"oci://{registry}/charts", *trust)

        project.configure(
            chartMirror=f"oci://{registry}/charts",
            chartMirrorCa=authority.certificate.read_text(),
            chartLock=str(carried / "airm-connect.lock"),
            imageMirror="images.example.com/airm",
        )
        assert "Could not download" in project.up(status=None)
        for key in ("chartMirror", "imageMirror"):
            project.configure(**{f"{key}Username": "mirror"})
            project.pulumi("config", "set", "--secret", f"{key}Password", stdin=REGISTRY_PASSWORD)
        (tmp_path / "requests.log").write_text("")
        # The pod has pulled its image and run. In the sandbox it reaches nothing but loopback.
        assert found(project.findings("--probe", status=1), "stop", "probe", "broker.example.com:5672")
        assert project.get("secrets") == []
        project.up()
        assert f"CONNECT {registry}" in (tmp_path / "requests.log").read_text()

    running = project.get("deployments,daemonsets,deviceconfigs", "-A")
    assert images.named_in(running) <= copied
    for workload in (each for each in running if each["kind"] == "Deployment"):
        [secret] = workload["spec"]["template"]["spec"]["imagePullSecrets"]
        stored = project.get("secret", secret["name"], "-n", workload["metadata"]["namespace"])["data"][
            ".dockerconfigjson"
        ]
        assert json.loads(base64.b64decode(stored))["auths"]["images.example.com"]["password"] == REGISTRY_PASSWORD
    assert REGISTRY_PASSWORD not in project.export() + project.transcript

    # The folder serves as well as the registry, until a file no longer matches.
    project.configure(chartMirror=str(carried), chartLock="", chartMirrorUsername="")
    project.pulumi("config", "rm", "chartMirrorPassword")
    assert project.changes() == set()
    with (carried / "gateway-api-v1.4.1.yaml").open("a") as file:
        file.write("\n")
    assert "gateway-api-v1.4.1.yaml does not match the lock file" in project.up(status=None)


@pytest.mark.parametrize("version", PARTS["gpuOperator"].versions)
@pytest.mark.needs("helm")
def test_with_an_image_mirror_no_image_is_public_or_latest(mirror, tmp_path, version):
    from airm_connect.sandbox import demo

    settings = demo.chart_settings(mirror)["airm-connect:components"] | {"gpuOperator": {"version": version}}
    gpu = {
        "testRunner": True,
        "partitions": {"all": {"groups": [{"compute": "cpx", "gpus": 8}]}},
        "devicePlugin": {"standaloneLabeller": True},
    }
    login = {"imageMirrorUsername": "me", "imageMirrorPassword": SecretStr("pw")}
    stack = config(
        chartMirror=str(mirror), imageMirror="images.example.com/airm", components=settings, gpu=gpu, **login
    )
    staging = Staging(tmp_path, "prod", stack)
    objects = [obj for obj in render.objects(stack, staging) if obj["kind"] != manifests.CRD]
    for obj in objects:
        (obj.get("data") or {}).pop("_example", None)  # KServe's documentation.
        (obj.get("data") or {}).pop("detect-and-label.py", None)  # Its comments name an image.

    # By pattern over the text, so as not to trust the code that finds images.
    text = manifests.dump_all(objects)
    references = set(re.findall(r"(?<![\w./:-])[a-z0-9.-]+(?:/[\w.-]+)+:(?:v?\d|latest|labeller)[\w.-]*", text))
    references |= set(re.findall(r"(?i)image\"? ?: ['\"]?([a-z][\w./:-]+)", text))
    assert len(references) > 20
    assert [
        image for image in references if not image.startswith("images.example.com/airm/") or "latest" in image
    ] == []
    assert chart_checks.requirements(Plan.of(installs(stack), staging), "1.34") == []

    reset = {"values": {"controllerManager": {"manager": {"image": {"repository": "quay.io/elsewhere/check"}}}}}
    stack = config(chartMirror=str(mirror), imageMirror="images.example.com", components={"gpuOperator": reset})
    [finding] = chart_checks.requirements(Plan.of(installs(stack)[:3], staging), "1.34")
    assert "quay.io/elsewhere/check" in finding.message
