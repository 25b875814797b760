"""Short-lived pods, the only thing that a check ever writes to the cluster, and only when asked."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from airm_connect.charts import platforms
from airm_connect.config.fields import Address
from airm_connect.config.settings import Site
from airm_connect.findings.catalogue import fault, passed
from airm_connect.findings.finding import Finding
from airm_connect.kube import waiting, workloads
from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import Json, merge, revealed
from airm_connect.kube.namespaces import MANAGED_BY
from airm_connect.kube.policy import Rules
from airm_connect.parts.kit import pods
from airm_connect.parts.kit.image_mirror import mirror_for, pull_secrets
from airm_connect.parts.kit.part import Part, deployments_of
from airm_connect.parts.kit.policy import rules_for
from airm_connect.parts.kit.verify_context import VerifyContext


@contextmanager
def short_lived_pod(
    api: Api, site: Site | None, user: str, namespace: str, spec: Json, labels: Json
) -> Iterator[Callable[[], Json]]:
    """Run a pod, and yield a function that reads it.

    `user` is the part whose pull secret and NetworkPolicy may be in the namespace.
    """
    # The deadline ends the pod even if we are killed.
    spec = spec | {
        "activeDeadlineSeconds": 900,
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
    }
    metadata = {"name": f"airm-connect-check-{secrets.token_hex(4)}", "labels": MANAGED_BY | labels}
    rules = rules_for(site.policy, user) if site else Rules()
    with ExitStack() as cleanup:

        def create(plural: str, obj: Json) -> Json:
            collection = f"/api/v1/namespaces/{namespace}/{plural}"
            made = api.create(collection, rules.labelled(merge(obj, {"metadata": metadata})))
            cleanup.callback(api.delete, f"{collection}/{made['metadata']['name']}")
            return made

        if site and (mirror := mirror_for(site, user)):
            for secret in pull_secrets(site, mirror, namespace):
                # Before an `up`, and beside a reused part, there is no pull secret of ours to borrow.
                if not api.metadata(f"/api/v1/namespaces/{namespace}/secrets/{mirror.pull_secret}"):
                    made = create("secrets", revealed(secret) | {"metadata": {}})
                    mirror = replace(mirror, pull_secret=made["metadata"]["name"])
            spec = mirror.apply({"kind": "Deployment", "spec": {"template": {"spec": spec}}})["spec"]["template"][
                "spec"
            ]
        # A pod that asks for a GPU has to go where the GPUs are.
        pod = rules.to_pod({"spec": spec}, place=not workloads.asks_for_gpu({"spec": spec}))
        path = workloads.pod_path(create("pods", pod | {"spec": platforms.placed_pod(pod["spec"])}))
        yield lambda: api.request("GET", path)


def probe(
    api: Api, site: Site | None, namespace: str, address: Address, seconds: float, user: str = "agent"
) -> Finding:
    """Check that a pod can open a TCP connection to the address."""
    command = ["nc", "-z", "-w", "5", pods.literal(address.host.strip("[]")), str(address.port)]
    spec = pods.restricted({"name": "probe", "image": pods.BUSYBOX, "command": command}, pods.NOBODY)
    where = f"{address.host}:{address.port} from a pod in {namespace}"
    with short_lived_pod(api, site, user, namespace, spec | {"restartPolicy": "Never"}, {}) as read:
        for _ in waiting.polls(seconds):
            phase = read()["status"]["phase"]
            if phase == "Succeeded":
                return passed(f"reached {where}")
            if phase == "Failed":
                return fault("probe", f"cannot reach {where}")
        return fault("check-incomplete", f"the probe's pod did not run: {workloads.pod_obstacle(read()['status'])}")


def probe_from(context: VerifyContext, part: Part, address: Address | None) -> Iterator[Finding]:
    """Probe the address from the namespace of the part's own pods, if probes are asked for."""
    if context.options.probe and address:
        deployments = deployments_of(part, context.view)
        namespace = deployments[0]["metadata"]["namespace"] if deployments else "default"
        yield probe(context.api, context.config, namespace, address, context.options.timeout * 0.8, part.name)
