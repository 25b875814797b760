"""Describes Python names of the source in the current folder, as JSON. With no arguments, those on docs/api.md."""

import dataclasses
import inspect
import json
import re
import sys
from pathlib import Path
from pkgutil import resolve_name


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


def signature(obj):
    if hasattr(obj, "model_rebuild"):  # A model gets its signature when it is first used.
        obj.model_rebuild()
    try:
        return inspect.signature(obj)
    except ValueError:  # An exception that inherits its arguments.
        return inspect.Signature()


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
    names = sys.argv[1:] or listed(Path("docs/api.md").read_text())
    print(json.dumps({name: describe(name) for name in names}))
