"""A group of commands that imports only the one that runs. Importing them all takes most of a second."""

import ast
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup


def group_of(places: Mapping[str, str]) -> type[TyperGroup]:
    """Make the class of a group. Each command's place is `module:function`, or `module:app` for a further group."""

    class LazyGroup(TyperGroup):
        def __init__(self, **settings: Any) -> None:
            super().__init__(**settings)
            self.commands = {name: TyperCommand(name) for name in places}

        def format_commands(self, ctx: Any, formatter: Any) -> None:
            for name, place in places.items():
                self.commands[name].help = _docstring(place)
            super().format_commands(ctx, formatter)

        def resolve_command(self, ctx: Any, args: list[str]) -> Any:
            if args[0] in places:
                self.commands[args[0]] = _load(args[0], places[args[0]])
            return super().resolve_command(ctx, args)

    return LazyGroup


def _load(name: str, place: str) -> Any:
    found = pkgutil.resolve_name(f"{__package__}.{place}")
    holder = typer.Typer(rich_markup_mode=None, add_completion=False)
    if isinstance(found, typer.Typer):
        holder.add_typer(found, name=name)
    else:
        holder.command(name)(found)
    return typer.main.get_group(holder).commands[name]


def _docstring(place: str) -> str | None:
    """Read a command's help without an import. A group's is that of its callback, which has the module's name."""
    module, _, name = place.partition(":")
    tree = ast.parse(Path(__file__).with_name(f"{module}.py").read_bytes())
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    return ast.get_docstring(functions.get(name) or functions[module])
