"""`airm-connect alerts`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from airm_connect.cli import options
from airm_connect.config import fields
from airm_connect.delivery import alerts as rules
from airm_connect.kube import manifests
from airm_connect.project import stacks


def alerts(
    stack: options.Stack = None,
    project: options.Project = Path(),
    form: Annotated[
        Literal["rules", "prometheusrule"],
        typer.Option("--format", case_sensitive=False, help="A rule file, or a Prometheus Operator object."),
    ] = "rules",
    namespace: Annotated[str | None, typer.Option(metavar="NAME", help="The namespace of the PrometheusRule.")] = None,
) -> None:
    """Print Prometheus alerts for the stack's GPU metrics.

    Needs no cluster or state backend.
    """
    config = stacks.without_secrets(project, options.chosen_stack(project, stack))
    namespace = namespace and fields.checked("--namespace", fields.Namespace, namespace)
    document = rules.rule_file(config) if form == "rules" else rules.prometheus_rule(config, namespace)
    typer.echo(manifests.dump(document), nl=False)
