"""Kaiwo's scheduler, to which the agent sends every pod of a project."""

from collections.abc import Iterator

from airm_connect.cluster.view import View
from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit import work
from airm_connect.parts.kit.context import RemovalContext
from airm_connect.parts.kit.verify_context import VerifyContext

NAME = "kaiwo-scheduler"


def deployments(view: View) -> list[Json]:
    return [deployment for deployment in view.deployments if deployment["metadata"]["name"] == NAME]


def check(context: VerifyContext) -> Iterator[Finding]:
    if not deployments(context.view):
        yield fault("part-missing", f"{NAME} is not installed, so no project pod is scheduled")


def work_at_risk(context: RemovalContext) -> list[Json]:
    return [pod for pod in work.gpu_pods(context.view) if pod["spec"].get("schedulerName") == NAME]
