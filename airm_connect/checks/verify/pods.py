"""The two checks that write to the cluster, each only when asked: a short-lived pod, which is then removed."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from urllib.parse import urlsplit

from pydantic import SecretStr

from airm_connect.catalog import airm, images
from airm_connect.catalog.parts import GPU_OPERATOR
from airm_connect.checks.finding import Finding
from airm_connect.checks.verify import agent, exporter
from airm_connect.checks.verify.catalogue import KINDS, Observation
from airm_connect.checks.verify.subject import Scrape, Subject
from airm_connect.cluster import workloads
from airm_connect.cluster.api import Api
from airm_connect.config.fields import Address
from airm_connect.config.models import Site, StackConfig
from airm_connect.desired import pods
from airm_connect.desired.image_mirror import mirror_for, pull_secrets
from airm_connect.desired.namespaces import MANAGED_BY
from airm_connect.manifests import Json, dig, map_secrets, present


@contextmanager
def _pod(
    api: Api, site: Site | None, user: str, namespace: str, spec: Json, labels: Json
) -> Iterator[Callable[[], Json]]:
    """`user` is the part whose pull secret may be in that namespace. Yields a function that reads the pod."""
    # The deadline ends it even if we are killed.
    spec = spec | {
        "activeDeadlineSeconds": 900,
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
    }
    metadata = {"generateName": "airm-connect-check-", "labels": MANAGED_BY | labels}
    with ExitStack() as cleanup:

        def create(plural: str, obj: Json) -> Json:
            collection = f"/api/v1/namespaces/{namespace}/{plural}"
            made = api.create(collection, obj | {"metadata": metadata})
            cleanup.callback(api.delete, f"{collection}/{made['metadata']['name']}")
            return made

        if site and (mirror := mirror_for(site, user)):
            for secret in pull_secrets(site, mirror, namespace):
                # Before an `up`, and beside a reused part, there is none of ours to borrow.
                if not api.metadata(f"/api/v1/namespaces/{namespace}/secrets/{mirror.pull_secret}"):
                    made = create("secrets", map_secrets(secret, SecretStr.get_secret_value))
                    mirror = replace(mirror, pull_secret=made["metadata"]["name"])
            spec = mirror.apply({"kind": "", "spec": {"template": {"spec": spec}}})["spec"]["template"]["spec"]
        path = workloads.pod_path(create("pods", {"spec": spec}))
        yield lambda: api.request("GET", path)


def _polls(seconds: float) -> Iterator[None]:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
        time.sleep(0.5)


def probe(api: Api, site: Site | None, namespace: str, address: Address, seconds: float) -> Observation:
    """Whether a pod can open a TCP connection to the address."""
    command = ["nc", "-z", "-w", "5", pods.literal(address.host.strip("[]")), str(address.port)]
    spec = pods.restricted({"name": "probe", "image": images.BUSYBOX, "command": command}, pods.NOBODY)
    where = f"{address.host}:{address.port} from a pod in {namespace}"
    with _pod(api, site, "agent", namespace, spec | {"restartPolicy": "Never"}, {}) as read:
        for _ in _polls(seconds):
            if (phase := read()["status"]["phase"]) in ("Succeeded", "Failed"):
                return (
                    Observation("pass", f"reached {where}")
                    if phase == "Succeeded"
                    else Observation("probe", f"cannot reach {where}")
                )
        return Observation(
            "check-incomplete", f"the probe's pod did not run: {workloads.pod_obstacle(read()['status'])}"
        )


def store_address(config: StackConfig | None) -> Address | None:
    """Where the forwarder connects: the store, unless a proxy may stand between."""
    url = urlsplit(config.metrics.write_url or "") if config else None
    if not (config and url and url.hostname) or (config.has_proxy and not url.hostname.endswith(".svc")):
        return None
    return Address(url.hostname, url.port or (443 if url.scheme == "https" else 80))


def before_up(config: StackConfig) -> Iterator[Finding]:
    """For preflight. The built-in store is not there yet."""
    for address in filter(None, (config.broker, None if config.metrics.store == "built-in" else store_address(config))):
        code, evidence, _ = probe(Api.of(config), config, "default", address, 60)
        yield (
            Finding("ok", "Probe", f"It {evidence}.")
            if code == "pass"
            else Finding("stop", "Probe", f"{evidence}.", KINDS[code].fix)
        )


def probe_from(subject: Subject, address: Address | None) -> Iterator[Observation]:
    if subject.options.probe and address:
        namespace = subject.agent["metadata"]["namespace"] if subject.agent else "default"
        yield probe(subject.api, subject.config, namespace, address, subject.options.timeout * 0.8)


def broker(subject: Subject) -> Iterator[Observation]:
    return probe_from(subject, agent.address(subject))


def store(subject: Subject) -> Iterator[Observation]:
    return probe_from(subject, store_address(subject.config))


def smoke_test(subject: Subject) -> Iterator[Observation]:
    """AMD's unprivileged GPU pod, until the exporter names it with its project and workload."""
    if not subject.options.smoke_test:
        return
    offers = (
        key
        for node in subject.gpu_nodes.values()
        for key, count in node["status"]["allocatable"].items()
        if key.startswith("amd.com/") and count != "0"
    )
    if not (subject.exporters and (resource := next(offers, None))):
        yield Observation("skip", "no GPU or no exporter for the smoke test")
        return
    security = {"privileged": False, "allowPrivilegeEscalation": False, "seccompProfile": {"type": "Unconfined"}}
    container = {
        "name": "hold",
        "image": images.BUSYBOX,
        "command": ["sleep", "900"],
        "securityContext": security,
        "resources": {"limits": {resource: 1}},
    }
    tolerations = [
        each
        for config in subject.view.device_configs
        for each in dig(config, "spec", "metricsExporter", "tolerations") or ()
    ]
    spec = {"hostIPC": True, "containers": [container]} | present(tolerations=tolerations)
    # The exporter's namespace admits hostIPC.
    namespace = next(iter(subject.exporters.values()))["metadata"]["namespace"]
    labels = dict.fromkeys(airm.POD_LABELS.values(), "airm-connect-smoke-test")
    with _pod(subject.api, subject.config, GPU_OPERATOR.name, namespace, spec, labels) as read:
        outcome = Observation("skip", "the smoke test found no time to run")
        for _ in _polls(subject.options.timeout * 0.8):
            pod = read()
            scrape = (
                subject.scrape(pod["spec"]["nodeName"])
                if exporter.holds_gpu(pod)
                else workloads.pod_obstacle(pod["status"])
            )
            if not isinstance(scrape, Scrape):
                outcome = Observation(
                    "check-incomplete", f"the smoke test could not go on: {scrape}", ("exporter-down",)
                )
            elif fault := exporter.unattributed(pod, scrape):
                cause = exporter.likely_cause(subject, pod["spec"]["nodeName"], fault)
                outcome = Observation("attribution", f"the smoke test's pod {fault}. {cause}", ("exporter-config",))
            else:
                outcome = Observation("pass", f"the smoke test's pod showed on {pod['spec']['nodeName']}")
                break
    yield outcome
