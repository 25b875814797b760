"""`airm-connect docs`."""

from pathlib import Path
from typing import Annotated

import typer

GROUPS = ("start", "guides", "reference", "contributing")
_PACKAGE = Path(__file__).parent.parent


def pages() -> dict[str, Path]:
    """Find the manual's pages, by name. A wheel has them inside the package, and a clone has them beside it."""
    folder = _PACKAGE / "docs" if (_PACKAGE / "docs").is_dir() else _PACKAGE.parent / "docs"
    found = {}
    for group in GROUPS:
        for file in sorted((folder / group).glob("*.md")):
            found[file.stem] = file
    return found


def docs(
    page: Annotated[
        str | None,
        typer.Argument(
            metavar="PAGE",
            autocompletion=lambda: list(pages()),
            help="The page's name, such as gitops, or a link from another page.",
        ),
    ] = None,
) -> None:
    """Print a page of the manual, or list the pages."""
    files = pages()
    if page is None:
        _list(files)
        return
    name = Path(page.strip().lower().partition("#")[0]).name.removesuffix(".md")
    if name not in files:
        raise typer.BadParameter(f"there is no such page. Choose one of {', '.join(files)}.", param_hint="PAGE")
    typer.echo(files[name].read_text(encoding="utf-8"), nl=False)


def _list(files: dict[str, Path]) -> None:
    for group in GROUPS:
        typer.echo(f"{group.capitalize()}:")
        for name, file in files.items():
            if file.parent.name == group:
                title = file.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
                typer.echo(f"  {name:<21}{title}")
    typer.echo("\nTo read one: airm-connect docs PAGE")
