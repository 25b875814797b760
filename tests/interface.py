"""Prints the Python API of the source in the current folder, as JSON. With names as arguments, describes those.

A release that has an API page offers what that lists. Release 0.2.0 offered the modules below, and every type that
their signatures lead to.
"""

import dataclasses
import inspect
import json
import re
import sys
import typing
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

OFFERED = """errors config.models config.gpu config.metrics config.secret_store config.load checks.plan checks.preflight
charts.staging""".split()  # noqa: SIM905
OFFERED_TOO = ["desired.agent:FromStore", "desired.metrics.pipeline:ExporterSet"]


def listed(page):
    for module, names in re.findall(r"(?m)^\| `([\w.]+)` \| (.+?) \|", page):
        yield from (f"{module}:{name}" for name in re.findall(r"`(\w+)`", names))


def ours(obj):
    return getattr(obj, "__module__", "").startswith(("airm_connect", "components"))


def members(cls):
    names = {name for base in cls.__mro__ if ours(base) for name in (*vars(base), *inspect.get_annotations(base))}
    return sorted(name for name in names if not name.startswith(("_", "model_")))


def methods(obj):
    found = {"": obj}
    for name in members(obj) if inspect.isclass(obj) else ():
        if inspect.isroutine(member := getattr(obj, name, None)) and callable(member):  # Not a cached property.
            found[name] = member
    return found


def types_in(annotation):
    if inspect.isclass(annotation) and ours(annotation):
        yield annotation
    for inner in typing.get_args(annotation):
        yield from types_in(inner)


def signature(obj):
    if hasattr(obj, "model_rebuild"):  # A model gets its signature when it is first used.
        obj.model_rebuild()
    try:
        return inspect.signature(obj)
    except ValueError:  # An exception that inherits its arguments.
        return inspect.Signature()


def offered_by_0_2_0():
    components = import_module("components")
    names = {f"components:{name}" for name in components.__all__} | {"components.program:main"}
    names |= {f"airm_connect.{name}" for name in OFFERED_TOO}
    for module in (import_module(f"airm_connect.{name}") for name in OFFERED):
        defined = {name: each for name, each in vars(module).items() if callable(each)}
        own = (name for name, each in defined.items() if each.__module__ == module.__name__)
        names |= {f"{module.__name__}:{name}" for name in own if not name.startswith("_")}
    waiting = list(names)
    while waiting:
        for each in map(signature, methods(resolve_name(waiting.pop())).values()):
            annotations = (each.return_annotation, *(parameter.annotation for parameter in each.parameters.values()))
            reached = {f"{cls.__module__}:{cls.__name__}" for one in annotations for cls in types_in(one)}
            waiting += reached - names
            names |= reached
    return sorted(names)


def required(parameter):
    return parameter.default is parameter.empty and not parameter.kind.name.startswith("VAR_")


def describe(name):
    obj = resolve_name(name)
    parameters = {
        method: [[each.name, each.kind.name, required(each)] for each in signature(function).parameters.values()]
        for method, function in methods(obj).items()
    }
    fields = [field.name for field in dataclasses.fields(obj)] if dataclasses.is_dataclass(obj) else []
    return {
        "members": members(obj) + fields if inspect.isclass(obj) else [],
        "parameters": parameters,
        "unpacks to": getattr(obj, "_fields", ()),
    }


if __name__ == "__main__":
    sys.path[0] = ""
    page = Path("docs/api.md")
    names = sys.argv[1:] or (list(listed(page.read_text())) if page.exists() else offered_by_0_2_0())
    print(json.dumps({name: describe(name) for name in names}))
