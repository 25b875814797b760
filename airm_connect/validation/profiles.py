"""`profiles` and `extends`: named sets of keys in Pulumi.yaml, which merge deeply under a stack's own."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, NamedTuple, Self, get_origin

from airm_connect.config import fields, schema
from airm_connect.config.base import Model
from airm_connect.config.models import StackConfig
from airm_connect.config.schema import NAMESPACE
from airm_connect.errors import ConfigError, Problem
from airm_connect.kube.manifests import Json, dig, leaves

_PROJECT_FILE = "Pulumi.yaml"


class Layer(NamedTuple):
    origin: str
    values: Json


@dataclass(frozen=True)
class Layers:
    """A stack's config by where it comes from. Keys of our own namespace have no prefix here."""

    project: Layer
    profiles: tuple[Layer, ...]
    own: Layer

    @classmethod
    def of(cls, values: Json, inherited: Collection[str], stack_file: str) -> Self:
        """Split the `values` that Pulumi resolved into layers. The `inherited` keys are the project's."""
        project = {key: value for key, value in values.items() if key in inherited}
        own = {key: value for key, value in values.items() if key not in inherited}
        return cls(Layer(_PROJECT_FILE, project), tuple(_extended(values)), Layer(stack_file, own))

    @property
    def from_profiles(self) -> Json:
        return reduce(_merged, (layer.values for layer in self.profiles), {})

    @property
    def values(self) -> Json:
        """Merge the layers. A key from the profiles or the stack replaces the project's whole, as in Pulumi."""
        return self.project.values | _merged(self.from_profiles, self.own.values)

    def located(self, problem: Problem) -> Problem:
        """Return the problem with the file that its value came from. A key that is missing came from none."""
        setting = (layer for layer in (self.own, *reversed(self.profiles), self.project) if _sets(layer, problem.key))
        origin = next(setting, Layer("", {})).origin
        note = f" (set in {origin})" if origin else ""
        return Problem(problem.key, problem.message.removesuffix(note) + note)


def version_from(config: StackConfig, part_key: str) -> tuple[str, str] | None:
    """Return the version that the stack's profiles give a part, and the profile that gives it."""
    for layer in reversed(list(_extended({"profiles": config.profiles, "extends": config.extends}))):
        if version := dig(layer.values, "components", part_key, "version"):
            return str(version).strip().removeprefix("V"), layer.origin
    return None


def _extended(values: Json) -> Iterator[Layer]:
    defined = values.get("profiles") or {}
    if not (isinstance(defined, dict) and all(isinstance(profile or {}, dict) for profile in defined.values())):
        raise ConfigError([Problem("profiles", "must give each profile's name, with its keys indented under it")])
    by_name = {name.strip().lower(): name for name in defined}
    if len(by_name) < len(defined):
        raise ConfigError([Problem("profiles", "has one name in two letter cases. Keep one")])
    listed = Annotated[tuple[fields.Text, ...], fields.LISTED]
    for wanted in fields.checked("extends", listed, values.get("extends") or ()):
        name = by_name.get(wanted.lower())
        if not name:
            there = f"Choose from {', '.join(defined)}" if defined else "Define it there, under `profiles`"
            raise ConfigError([Problem("extends", f"names {wanted}, which is no profile in {_PROJECT_FILE}. {there}")])
        yield Layer(f"{_PROJECT_FILE}, profile {name}", _keys_of(name, defined[name] or {}))


def _keys_of(name: str, profile: Json) -> Json:
    keys = {key.removeprefix(f"{NAMESPACE}:"): value for key, value in profile.items()}
    if len(keys) < len(profile):
        message = f"sets a key twice, with and without `{NAMESPACE}:`. Keep one"
        raise ConfigError([Problem(f"profiles.{name}", message)])
    if misplaced := keys.keys() & {"extends", "profiles"}:
        message = "cannot be in a profile. List both profiles in the stack's `extends`"
        raise ConfigError([Problem(f"profiles.{name}.{min(misplaced)}", message)])
    return keys


def _merged(base: Json, override: Json, annotation: object = StackConfig) -> Json:
    """Merge deeply. Null takes a value away, but adds nothing to a group of our own keys, such as `metrics`."""
    group, merged = _group(annotation), dict(base)
    for key, over in override.items():
        under, inner = base.get(key), _annotation_of(key, annotation)
        # At the top level, Pulumi passes null as an empty text.
        adds_nothing = over in (None, "") and group and (_group(inner) or group is StackConfig)
        if isinstance(under, dict) and (isinstance(over, dict) or adds_nothing):
            merged[key] = _merged(under, over or {}, inner)
        elif over is None and key in base and not group:  # A model drops its own empty keys.
            del merged[key]
        else:
            merged[key] = over
    return merged


def _group(annotation: object) -> type[Model] | None:
    """Return the model of a map, or None if the user names its keys, as with labels, pools and Helm values."""
    return None if get_origin(annotation) is dict else schema.nested(annotation)


def _annotation_of(key: str, parent: object) -> object:
    if group := _group(parent):
        return getattr(schema.keys(group).get(key), "annotation", None)
    return schema.nested(parent)


def _sets(layer: Layer, key: str) -> bool:
    """Tell whether the layer sets the key. A map that is left empty sets none of the keys below it."""
    paths = ((".".join(path) + ".", value) for path, value in leaves(layer.values))
    return any(path.startswith(f"{key}.") or (value and f"{key}.".startswith(path)) for path, value in paths)
