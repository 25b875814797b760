"""What a step holds for one cluster: rendered for its version and APIs, and with the secrets filled in."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import SecretStr

from airm_connect.charts import contents, helm
from airm_connect.cluster.view import View
from airm_connect.errors import ConnectError
from airm_connect.kube import manifests
from airm_connect.kube.manifests import Json, map_secrets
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
            case steps.NamespaceStep():
                return [step.body]
            case steps.ObjectStep() | steps.RestartStep():
                return [map_secrets(step.body, self._revealed)]
            case steps.ObjectGroupStep():
                found = contents.controller(self.project / step.file, step.install)
            case _:
                lasting = [obj for obj in self._rendered if not contents.phases(obj)]
                found = contents.post_processed(lasting, step.install)
        return list(map(manifests.revealed, found))

    def hooks(self, phase: str) -> list[Json]:
        """Those of an `install` or of an `upgrade`."""
        return [obj for obj in self._rendered if phase in self.step.install.hooks and phase in contents.phases(obj)]

    @cached_property
    def crds(self) -> list[Json]:
        """In outline."""
        install = self.step.install
        return list(map(install.labelled, contents.crd_outlines(self.text(), install.skipped_crd_groups)))

    def whole_crds(self, names: Collection[str]) -> list[Json]:
        """These take seconds to parse."""
        return [crd for crd in contents.crds_in(self.text(), mentioning=names) if crd["metadata"]["name"] in names]

    def render(self, values: Json) -> str:
        """A release's chart with these values."""
        assert isinstance(self.step, steps.ReleaseStep)
        install, view = self.step.install, self.view
        apis = {f"{each.group}/{each.version}{kind}" for each in view.served for kind in ("", f"/{each.kind}")}
        flags = (f"--api-versions={','.join(sorted(apis))}",) if apis else ()
        chart = self.project / self.step.file
        return helm.render(chart, install.part.name, install.namespace, values, *flags, kubernetes=view.version)

    @cached_property
    def _rendered(self) -> list[Json]:
        if not isinstance(self.step, steps.ReleaseStep):
            return []
        lacking = {api for api in contents.asked_apis(self.project / self.step.file) if not self.view.serves_any(api)}
        return [obj for obj in manifests.parse_all_but_crds(self.text()) if not contents.presumes(obj, lacking)]

    def text(self) -> str:
        """Helm runs once for it. Not a cached property, which before Python 3.12 would hold up every other step's."""
        install = self.step.install
        if isinstance(self.step, steps.CrdBundleStep):
            return contents.bundle_text(self.project / self.step.file, install.namespace)
        if not isinstance(self.step, steps.ReleaseStep):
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
