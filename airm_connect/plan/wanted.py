"""What a step holds for one cluster: rendered for its version and APIs, and with the secrets filled in."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import SecretStr

from airm_connect.charts import contents, helm
from airm_connect.errors import ConnectError
from airm_connect.kube import manifests
from airm_connect.kube.manifests import Json, dig, map_secrets
from airm_connect.kube.namespaces import namespace_object
from airm_connect.kube.view import View
from airm_connect.parts.kit.install import Generated
from airm_connect.plan import steps


@dataclass(frozen=True)
class Wanted:
    step: steps.Step
    project: Path
    view: View
    password: str = ""
    """The generated one, where it is known."""

    @cached_property
    def objects(self) -> list[Json]:
        """All but its CRDs and hooks."""
        step = self.step
        match step:
            case steps.Namespace():
                return [namespace_object(step.namespace, step.pod_security)]
            case steps.Object() | steps.Restart():
                return [map_secrets(step.body, self._revealed)]
            case steps.Manifest():
                return contents.controller(self.project / step.file, step.install)
        return contents.post_processed([obj for obj in self._rendered if not _phases(obj)], step.install)

    def hooks(self, phase: str) -> list[Json]:
        """Those of an `install` or of an `upgrade`."""
        return [obj for obj in self._rendered if re.search(phase, _phases(obj))]

    @cached_property
    def crds(self) -> list[Json]:
        """In outline."""
        return contents.crd_outlines(self._text, self.step.install.skipped_crd_groups)

    def whole_crds(self, names: Collection[str]) -> list[Json]:
        """These take seconds to parse."""
        return [crd for crd in contents.crds_in(self._text, mentioning=names) if crd["metadata"]["name"] in names]

    def render(self, values: Json) -> str:
        """A release's chart with these values."""
        assert isinstance(self.step, steps.Release)
        install, view = self.step.install, self.view
        apis = {f"{each.group}/{each.version}{kind}" for each in view.served for kind in ("", f"/{each.kind}")}
        flags = (f"--api-versions={','.join(sorted(apis))}",) if apis else ()
        chart = self.project / self.step.file
        return helm.render(chart, install.part.name, install.namespace, values, *flags, kubernetes=view.version)

    @cached_property
    def _rendered(self) -> list[Json]:
        return manifests.parse_all_but_crds(self._text) if isinstance(self.step, steps.Release) else []

    @cached_property
    def _text(self) -> str:
        install = self.step.install
        if isinstance(self.step, steps.Bundle):
            return contents.bundle_text(self.project / self.step.file, install.namespace)
        if not isinstance(self.step, steps.Release):
            return ""
        try:
            return self.render(manifests.revealed(install.values))
        except ConnectError:  # Helm's message may quote a secret, so have it fail again on the masked values.
            pass
        self.render(install.values)
        raise ConnectError(f"The chart of {install.part.title} cannot take one of the stack's secrets as a value.")

    def _revealed(self, secret: SecretStr) -> str:
        generated = isinstance(secret, Generated) and self.password and secret.given(self.password)
        return generated or secret.get_secret_value()


def _phases(obj: Json) -> str:
    return dig(obj, "metadata", "annotations", "helm.sh/hook") or ""
