"""Whether this stack installs a part, reuses it, or leaves it alone."""

from dataclasses import dataclass
from typing import Literal

from airm_connect.config.settings import PartSettings
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.spec import PartSpec

THIS_STACK = "this stack"
EXTERNAL = "external"


@dataclass(frozen=True)
class Decision:
    owner: str
    """`THIS_STACK`, `EXTERNAL`, or whoever runs the installation that we reuse."""
    version: str = ""
    namespace: str = ""
    resume: Literal["", "retry", "reinstall"] = ""
    """The operation that a release of ours needs although its inputs have not changed."""
    leftover_crds: tuple[str, ...] = ()
    """CRDs that nobody manages any more, which the install takes over."""
    crd_releases: tuple[str, ...] = ()
    """Helm releases that hold nothing but some of those CRDs. They are adopted, and Helm then forgets them."""
    release: str = ""
    """The name of our Helm release, if that is not the default."""

    @property
    def ours(self) -> bool:
        return self.owner == THIS_STACK

    @property
    def reused(self) -> bool:
        return self.owner not in (THIS_STACK, EXTERNAL)

    def located(self, settings: PartSettings) -> PartSettings:
        """Return the settings with this namespace and release."""
        return settings.model_copy(update={"namespace": self.namespace or None, "release": self.release or None})


def as_configured(part: PartSpec, settings: PartSettings) -> Decision:
    """Return the decision that an empty cluster would get."""
    if settings.mode == "external":
        return Decision(EXTERNAL)
    install = Install(part, settings)
    return Decision(THIS_STACK, part.version(settings.version), install.namespace, release=install.other_release_name)
