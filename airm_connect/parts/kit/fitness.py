"""Whether a part that runs does AIRM's job. Preflight and `verify` ask the same, and neither changes anything."""

from collections.abc import Iterator

from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import Finding
from airm_connect.kube import workloads
from airm_connect.kube.manifests import name_of
from airm_connect.parts.kit import webhook_calls
from airm_connect.parts.kit.part import Part, deployments_of


def of_settings(part: Part, view: View, config: StackConfig | None) -> Iterator[Finding]:
    """Read the scope of the part's controllers, and the switches that the part knows of."""
    for signature in part.signatures:
        for deployment in view.reconcilers(signature):
            if limit := view.limit(signature, deployment):
                yield fault("scoped", f"{name_of(deployment)} {limit}")
                return  # The charts switch more off along with the scope.
    yield from part.checks.fitness(view, config)


def of_webhooks(part: Part, view: View) -> Iterator[Finding]:
    deployments = deployments_of(part, view)
    # A Deployment that is down has been reported, and explains its webhook.
    if deployments and all(map(workloads.is_available, deployments)):
        yield from webhook_calls.check(view, part.signatures, deployments)
