"""`airm-connect alerts` and `airm-connect dashboard`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from airm_connect.config import fields
from airm_connect.delivery import alerts as rules
from airm_connect.delivery import dashboard as grafana
from airm_connect.kube import manifests

_ANY_STACK = "Has no effect: one output serves every stack."
Stack = Annotated[str | None, typer.Option("--stack", "-s", metavar="NAME", help=_ANY_STACK)]
Project = Annotated[Path | None, typer.Option("--cwd", "-C", metavar="DIR", help=_ANY_STACK)]
Namespace = Annotated[str | None, typer.Option(metavar="NAME", help="The namespace of the Kubernetes object.")]


def alerts(
    stack: Stack = None,
    project: Project = None,
    form: Annotated[
        Literal["rules", "prometheusrule"],
        typer.Option("--format", case_sensitive=False, help="A rule file, or a Prometheus Operator object."),
    ] = "rules",
    namespace: Namespace = None,
) -> None:
    """Print Prometheus alerts for the whole fleet.

    Load them once, where the store is queried. Needs no stack, cluster or state backend.
    """
    namespace = _checked(namespace)
    typer.echo(manifests.dump(rules.rule_file() if form == "rules" else rules.prometheus_rule(namespace)), nl=False)
    typer.echo(
        "note: AirmExporterFailing and AirmForwarderFailing need the series `up`, which the forwarder vector does not "
        "send. `airm-connect verify` warns of a cluster that lacks another alert's metric.",
        err=True,
    )


def dashboard(
    stack: Stack = None,
    project: Project = None,
    form: Annotated[
        Literal["json", "configmap"],
        typer.Option("--format", case_sensitive=False, help="JSON to import, or a ConfigMap for Grafana's sidecar."),
    ] = "json",
    namespace: Namespace = None,
    adapt: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="Print this dashboard of AMD's, changed to fit our series.",
        ),
    ] = None,
) -> None:
    """Print a Grafana dashboard for the whole fleet.

    Needs no stack, cluster or state backend.
    """
    namespace = _checked(namespace)
    board = grafana.adapted(adapt) if adapt else grafana.of_fleet()
    if form == "json":
        typer.echo(json.dumps(board, indent=2))
    else:
        typer.echo(manifests.dump(grafana.config_map(board, namespace)), nl=False)


def _checked(namespace: str | None) -> str | None:
    return namespace and fields.checked("--namespace", fields.Namespace, namespace)
