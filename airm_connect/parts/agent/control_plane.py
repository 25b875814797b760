"""AIRM's own view of the cluster, from its API."""

from collections.abc import Iterator
from http import HTTPStatus
from urllib.parse import quote

import requests

from airm_connect.findings.catalogue import fault, passed, skipped
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit.subject import Subject


def check(subject: Subject) -> Iterator[Finding]:
    url, token = subject.options.airm_url, subject.options.airm_token
    if not (url and token):
        yield skipped("pass --airm-url, with a token in AIRM_TOKEN")
        return
    if not (cluster_id := subject.agent_variable("RABBITMQ_USER")):
        yield skipped("there is no agent to take the cluster id from", ("agent",))
        return

    def get(path: str) -> Json:
        root = f"{url.rstrip('/').removesuffix('/v1')}/v1/clusters/{quote(cluster_id.strip())}"
        response = requests.get(root + path, headers={"Authorization": f"Bearer {token}"}, timeout=(5, 30))
        response.raise_for_status()
        return dict(response.json())

    try:
        cluster = get("")
        if cluster["status"] != "healthy":
            yield fault(
                "airm-status", f"it is {cluster['status']}; last heartbeat {cluster['last_heartbeat_at']}", ("agent",)
            )
        elif cluster["name"] != subject.cluster_name:
            yield fault(
                "name-mismatch",
                f"AIRM says {cluster['name']}, and the agent {subject.cluster_name}",
                ("agent/name-mismatch",),
            )
        elif nodes := [node for node in get("/nodes")["data"] if node["gpu_count"]]:
            if not get(f"/nodes/{nodes[0]['id']}/gpu-devices")["gpu_devices"]:
                yield fault("airm-metrics", f"none for {nodes[0]['name']}", ("exporter", "forwarding", "store"))
        elif subject.gpu_nodes:
            yield fault("airm-metrics", "it counts no GPU", ("gpu-operator",))
        yield passed(f"{cluster['name']} is healthy, with {cluster['available_resources']['gpu_count']} GPUs")
    except requests.HTTPError as error:
        status = error.response.status_code
        code = (
            "airm-status"
            if status == HTTPStatus.NOT_FOUND
            else "airm-metrics"
            if status == HTTPStatus.INTERNAL_SERVER_ERROR
            else "airm-unreachable"
        )
        yield fault(code, f"{error.response.url} answers {status}", ("store",) * (code == "airm-metrics"))
    except (requests.RequestException, KeyError, TypeError) as error:
        yield fault("airm-unreachable", f"{url} gave no usable answer ({type(error).__name__})")
