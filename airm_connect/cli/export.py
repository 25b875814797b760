"""`airm-connect export` and `airm-connect clean-up`."""

from pathlib import Path
from typing import Annotated

import typer

from airm_connect.charts.helm import ASSUMED_KUBERNETES
from airm_connect.cli import options, preflight
from airm_connect.export import folder as folders
from airm_connect.export import readme
from airm_connect.export.lock import ExportLock, Tool
from airm_connect.findings.finding import Finding, few
from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import name_of
from airm_connect.project import export as exports
from airm_connect.validation import load


def export(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="DIR",
            file_okay=False,
            resolve_path=True,
            help="The folder to write, which holds nothing but the export.",
        ),
    ],
    tool: Annotated[
        Tool | None,
        typer.Option(
            "--format", case_sensitive=False, help="The tool that applies the export. Required for a new folder."
        ),
    ] = None,
    repo: Annotated[str | None, typer.Option(metavar="URL", help="The Git repository that holds the folder.")] = None,
    source: Annotated[
        str | None, typer.Option(metavar="[NAMESPACE/]NAME", help="An existing Flux GitRepository, in place of --repo.")
    ] = None,
    branch: Annotated[str | None, typer.Option(metavar="NAME", help="The Git branch. The default is main.")] = None,
    path: Annotated[
        str | None, typer.Option(metavar="PATH", help="The folder's path in the repository. By default Git is asked.")
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The namespace of Flux or Argo CD. The default is flux-system or argocd."),
    ] = None,
    argocd_project: Annotated[
        str | None, typer.Option(metavar="NAME", help="The Argo CD project of the Application.")
    ] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Do not look at the cluster.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and exit with 1 if the folder is out of date.")
    ] = False,
    stack: options.Stack = None,
    project: options.Project = Path(),
) -> None:
    """Write the stack as manifests for Flux or Argo CD.

    The folder remembers its options, so a later export needs only DIR. Needs no state backend.
    """
    stack = options.chosen_stack(project, stack)
    if check and not ExportLock.read(folder):
        typer.echo(f"{folder} holds no export yet.")
        raise typer.Exit(1)
    flags = {"tool": tool, "repo": repo, "source": source, "branch": branch, "path": path, "namespace": namespace}
    with load.naming_files(project, stack):
        decided = exports.Export.decide(
            project, stack, folder, flags | {"argocd_project": argocd_project}, offline=offline or check
        )
        _report(decided.assessment.findings)
        locked, stages, files = decided.render()
        if offline and not check:
            _report(decided.offline_findings(files))
    if check:
        stale = folders.outdated(folder, files, decided.earlier)
        typer.echo(f"Out of date: {few(stale, 10)}. Export it again." if stale else "It is up to date.")
        raise typer.Exit(bool(stale))
    changed = folders.update(folder, files, locked, decided.earlier)
    if offline:
        typer.echo(_assumed(locked))
    typer.echo(
        f"{len(changed)} files changed, in {len(stages.held)} steps. Path in the repository: {locked.target.path}"
    )
    for supplied in stages.supplied:
        secret = readme.template(*supplied)
        typer.echo(f"Make the Secret {name_of(secret)}, with the keys {', '.join(secret['stringData'])}.")
    typer.echo(f"Next: {folder / 'README.md'}")


def _report(findings: list[Finding]) -> None:
    if findings:
        preflight.print_table(findings)
    if any(finding.level == "stop" for finding in findings):
        typer.echo("Preflight stopped the export, and nothing was written.")
        raise typer.Exit(1)


def _assumed(locked: ExportLock) -> str:
    if locked.record.cluster_uid:
        return "Assumed: the cluster is as it was when an export last looked at it."
    return (
        f"Assumed: Kubernetes {ASSUMED_KUBERNETES}, with none of the parts or their namespaces, and no Kueue queues, "
        "which Kaiwo would delete. Set `mode: external` for each part that is there."
    )


def clean_up(
    context: Annotated[
        str, typer.Option(metavar="NAME", help="The cluster's kubeconfig context.", autocompletion=options.contexts)
    ],
) -> None:
    """Clear the finalizers that a removed export leaves.

    Only the finalizers of the agent and of Kueue are touched.
    """
    exports.clean_up(Api(context), seconds=300)
