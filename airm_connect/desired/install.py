"""What one part consists of. `up` declares it and `render` prints it."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Self

from airm_connect.catalog.parts import Part
from airm_connect.config import rules
from airm_connect.config.models import PartSettings
from airm_connect.desired import namespaces
from airm_connect.desired.namespaces import PodSecurity
from airm_connect.errors import ConfigError
from airm_connect.images import Mirror
from airm_connect.manifests import Json, dig, masked, merge, nested, without

DEVICE_CONFIG_MARK = "deviceConfig"
# A stack's own list adds to ours, or it would silently switch the proxy off.
_ADDED_TO = ("extraEnv", "volumes", "volumeMounts", "extraVolumes", "extraVolumeMounts", "manager.env")

# Programs written against 0.1 find these here.
MANAGED_BY, POD_SECURITY_LABEL = namespaces.MANAGED_BY, namespaces.POD_SECURITY_LABEL
namespace_object = namespaces.namespace_object


@dataclass(frozen=True)
class Install:
    part: Part
    settings: PartSettings
    our_values: Json
    before: tuple[Json, ...] = ()
    """Our objects that the controller needs at its start."""
    chain: tuple[Json, ...] = ()
    """The same, but each needs the one before it, and the first the part's prerequisites."""
    after: tuple[Json, ...] = ()
    """Our objects that need the controller."""
    last: tuple[Json, ...] = ()
    """Our objects that need those."""
    image_mirror: Mirror | None = None
    pod_security: PodSecurity = "baseline"
    post_render: bool = False
    """Whether the chart's output goes through `airm_connect.postrender` even with no image mirror."""
    skipped_crd_groups: tuple[str, ...] = ()
    """API groups whose CRDs the chart ships for a subchart that is off."""
    objects_only: bool = False
    """The controller is someone else's, and only our own objects are installed."""
    optional_values: tuple[str, ...] = ()
    """The paths among our values that only some versions of the chart have. Others may reject them."""

    def __post_init__(self) -> None:
        if problems := list(rules.part_problems(self.part, self.settings)):
            raise ConfigError(problems)

    @classmethod
    def plain(cls, part: Part, settings: PartSettings) -> Self:
        """A part that needs no values of ours."""
        return cls(part, settings, {})

    @property
    def mark(self) -> str:
        """Its key among the cluster's ownership marks."""
        return DEVICE_CONFIG_MARK if self.objects_only else self.part.key

    @property
    def left_out(self) -> bool:
        return self.settings.mode == "external" and not self.objects_only

    @property
    def version(self) -> str:
        return self.part.version(self.settings.version)

    @property
    def namespace(self) -> str:
        return namespace_of(self.part, self.settings)

    @property
    def values(self) -> Json:
        merged = merge(self.our_values, self.settings.values)
        for path in _ADDED_TO:
            ours, theirs = (dig(values, *path.split(".")) for values in (self.our_values, merged))
            if ours and isinstance(theirs, list):
                names = [dig(entry, "name") for entry in theirs]
                merged = merge(merged, nested(path, [entry for entry in ours if entry["name"] not in names] + theirs))
        return merged

    def fitted_to(self, chart_defaults: Json) -> Self:
        """Without the optional values that this chart does not have."""
        values = self.our_values
        for path in self.optional_values:
            if dig(chart_defaults, *path.split(".")) is None:
                values = without(values, path)
        return replace(self, our_values=values)

    @property
    def digest(self) -> str:
        """Changes with whatever changes the part's objects, secrets aside."""
        content = json.dumps(masked([self.version, self.namespace, self.values, self.objects]), sort_keys=True)
        return f"sha256-{hashlib.sha256(content.encode()).hexdigest()[:16]}"

    @property
    def objects(self) -> tuple[Json, ...]:
        return (*self.before, *self.chain, *self.after, *self.last)


def namespace_of(part: Part, settings: PartSettings) -> str:
    """Empty for a part that is only CRDs."""
    return settings.namespace or part.namespace or ""
