"""What a part that was installed by hand says of the stack that would match it."""

from dataclasses import dataclass, field

from airm_connect.kube.manifests import Json


@dataclass(frozen=True)
class Reading:
    keys: Json = field(default_factory=dict)
    """Stack keys by their dotted paths, for when the part is adopted. An invalid key is left to a patch."""
    always: Json = field(default_factory=dict)
    """Stack keys that apply whether the part is adopted or only reused."""
    needed_values: Json = field(default_factory=dict)
    """The Helm values that AIRM needs in place of the site's."""
    obstacle: str = ""
    """The reason why the part cannot be adopted."""
