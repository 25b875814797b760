"""`airm-connect init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from airm_connect.charts import helm
from airm_connect.cli import options, preflight
from airm_connect.cli.interview import BROKER, CONTEXT, NAME, STORE, Interview
from airm_connect.cluster import view
from airm_connect.kube.client.api import Api
from airm_connect.project import environment, stacks
from airm_connect.project.init import project as projects
from airm_connect.project.init.adoption import Adopter
from airm_connect.project.init.stack import Draft


def init(
    stack: Annotated[
        str | None,
        typer.Option("--stack", "-s", metavar="NAME", help="The new stack. The default is the cluster's name."),
    ] = None,
    project: Annotated[
        Path,
        typer.Option(
            "--cwd",
            "-C",
            file_okay=False,
            resolve_path=True,
            metavar="DIR",
            help="The project's folder, or an empty one.",
        ),
    ] = Path(),
    context: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The cluster's kubeconfig context.", autocompletion=options.contexts),
    ] = None,
    cluster_name: Annotated[str | None, typer.Option(metavar="NAME", help="The cluster's name in AIRM.")] = None,
    rabbitmq_host: Annotated[
        str | None,
        typer.Option(metavar="URL", help="AIRM's broker, as pods reach it: amqps://HOST, or amqp://HOST without TLS."),
    ] = None,
    remote_write_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The write URL of the metrics store that AIRM reads.")
    ] = None,
    airm_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="AIRM's API, with which `pulumi up` registers the cluster. No snippet is needed then."
        ),
    ] = None,
    snippet_file: Annotated[
        str | None,
        typer.Option(
            "--snippet",
            metavar="FILE",
            help='The text of AIRM\'s "Connect a cluster" dialog. The default is standard input.',
        ),
    ] = None,
    config: Annotated[
        list[str] | None,
        typer.Option("--config", "-c", metavar="KEY=VALUE", help="Set any other config key. Repeatable."),
    ] = None,
    secret: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY[=FILE]", help="Set a secret config key, from a prompt or a file. Repeatable."),
    ] = None,
    extends: Annotated[
        list[str] | None, typer.Option(metavar="PROFILE", help="A profile in Pulumi.yaml to build on. Repeatable.")
    ] = None,
    secrets_provider: Annotated[
        str | None, typer.Option(metavar="URL", help="What encrypts the stack's secrets, as for `pulumi stack init`.")
    ] = None,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Write the stack that matches a cluster connected by hand.")
    ] = False,
) -> None:
    """Create the stack for a cluster.

    In an empty folder, also creates the Pulumi project. On a terminal, asks for whatever the options do not give. Ends
    with a preflight, and changes nothing in the cluster.
    """
    # All that can fail without the user's doing comes first: AIRM shows its snippet only once.
    helm.require()
    files = projects.missing_files(project)
    needs_passphrase = stacks.needs_passphrase(project, secrets_provider)
    draft = Draft.of(project, ",".join(extends or ()).replace(",", " ").split())
    interview = Interview(draft, stack)
    if stack:
        draft.require_new_stack(stack)
        if "/" in stack:
            draft.set("organization", stack.partition("/")[0])
    for setting in config or ():
        interview.take_setting(setting)
    for setting in secret or ():
        interview.take_secret(setting)
    adoption = None
    if adopt:
        interview.take_answers({CONTEXT: context})
        context = str(draft.get(CONTEXT.key))
        adoption = Adopter(view.read(Api(context, draft.kubeconfig())), draft)
        interview.is_connected = bool(adoption.view.agents())
    interview.take_answers({CONTEXT: context, NAME: cluster_name, BROKER: rabbitmq_host, STORE: remote_write_url})
    interview.take_registration(airm_url, has_snippet=snippet_file is not None)
    for note in draft.fit_versions():
        typer.echo(note)
    draft.validated(credentials_to_come=True)
    if needs_passphrase:
        interview.take_passphrase()
    interview.take_credentials(snippet_file)
    settings = draft.validated()
    stack = stack or settings.cluster_name
    if adoption:
        adoption.complete(stack)
        typer.echo("\n".join(f"{part.title}: {note}" for part, note in adoption.notes.items()))

    project.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (project / name).write_bytes(content)
    made = draft.create(stack, secrets_provider)
    if not environment.default_python_fits():
        typer.echo("The first python3 on PATH is too old for the project, so its venv is made now (about a minute)...")
        environment.create(project)
    typer.echo(f"Wrote {', '.join([*files, made.name])}. Checking the cluster...")
    where = ["--stack", settings.qualified(stack), *options.elsewhere(project)]
    stopped = True
    try:
        stopped = preflight.report(project, stack)
    finally:
        if stopped:
            step = "The stack is saved. Put that right, then: airm-connect preflight"
        elif adopt:
            step = "Next: airm-connect diff"
        else:
            step = "Next: pulumi up"
        typer.echo(f"{step} {shlex.join(where)}")
    raise typer.Exit(stopped)
