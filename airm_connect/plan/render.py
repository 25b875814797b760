"""The objects that a step holds. `render`, `diff`, preflight, `export` and the components all get them here."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import SecretStr

from airm_connect.charts import contents, helm
from airm_connect.errors import ConnectError
from airm_connect.kube import crd_text, manifests
from airm_connect.kube.manifests import Json, map_secrets, merge
from airm_connect.parallel import lazy
from airm_connect.parts.kit.install import LateSecret
from airm_connect.plan.steps import (
    CrdBundleStep,
    NamespaceStep,
    ObjectGroupStep,
    ObjectStep,
    ReleaseStep,
    RestartStep,
    Step,
)


class RenderTarget(NamedTuple):
    """The cluster for which a step is rendered."""

    kubernetes: str = helm.ASSUMED_KUBERNETES
    apis: frozenset[str] | None = None
    """The served APIs, as group/version and group/version/Kind. None stands for every built-in API that Helm knows."""
    with_secrets: bool = False
    password: str = ""
    """The generated password, where it is known."""


ANY_CLUSTER = RenderTarget()


def render(step: Step, project: Path, target: RenderTarget = ANY_CLUSTER) -> "Rendering":
    return Rendering(step, project, target)


@dataclass
class Rendering:
    """A step's objects. Each piece is worked out when first asked for, as parsing a chart's CRDs can take seconds."""

    step: Step
    project: Path
    target: RenderTarget

    @lazy
    def text(self) -> str:
        """Return the publisher's YAML, before our overlay."""
        match step := self.step:
            case CrdBundleStep() | ObjectGroupStep():
                return contents.bundle_text(self.project / step.file, step.install.namespace)
            case ReleaseStep():
                return self._helm_template(step)
        return ""

    @lazy
    def objects(self) -> list[Json]:
        """List the step's objects, apart from CRDs and hooks."""
        found: list[Json] = []
        match step := self.step:
            case NamespaceStep() | ObjectStep() | RestartStep():
                found = [step.body]
            case ObjectGroupStep():
                published = manifests.parse_all_but_crds(self.text)
                found = self._overlaid([obj for obj in published if obj["kind"] != "Namespace"])
            case ReleaseStep():
                found = self._overlaid(manifests.parse_all_but_crds(self.text))
        return [map_secrets(obj, self._revealed) for obj in found] if self.target.with_secrets else found

    @lazy
    def all_hooks(self) -> list[Json]:
        if not isinstance(self.step, ReleaseStep):
            return []
        mentioning = manifests.parse_those(self.text, lambda document: "helm.sh/hook" in document)
        return self._servable([obj for obj in mentioning if contents.phases(obj)])

    def hooks(self, *operations: str) -> list[Json]:
        """List the hooks that we let Helm run in an `install` or an `upgrade`."""
        running = set(operations) & set(self.step.install.hooks)

        def runs(hook: Json) -> bool:
            return any(operation in contents.phases(hook) for operation in running)

        return list(filter(runs, self.all_hooks))

    @lazy
    def crd_outlines(self) -> list[Json]:
        """List the CRDs that the step applies, without their schemas."""
        if not isinstance(self.step, CrdBundleStep | ReleaseStep):
            return []
        install = self.step.install
        return [install.labelled(crd) for crd in contents.crd_outlines(self.text, install.skipped_crd_groups)]

    def whole_crds(self, names: Collection[str]) -> list[Json]:
        return [crd_text.opened(crd) for crd in contents.crds_in(self.text) if crd["metadata"]["name"] in names]

    def whole_objects(self) -> list[Json]:
        """List what someone without Pulumi would apply: the objects and the CRDs, but no hook or patch.

        The CRDs are as `crd_text` parses them.
        """
        install = self.step.install
        match self.step:
            case CrdBundleStep():
                return [install.labelled(crd) for crd in contents.crds_in(self.text, install.skipped_crd_groups)]
            case ReleaseStep():
                return [_with_fields(obj, install.restarts) for obj in self._overlaid(crd_text.parse(self.text))]
            case RestartStep():
                return []
        return self.objects

    def _helm_template(self, step: ReleaseStep) -> str:
        install, apis = step.install, self.target.apis
        flags = [f"--api-versions={','.join(sorted(apis))}"] if apis else []

        def with_values(values: Json) -> str:
            chart, version = self.project / step.file, self.target.kubernetes
            return helm.render(chart, install.release_name, install.namespace, values, *flags, kubernetes=version)

        if not self.target.with_secrets:
            return with_values(install.values)
        try:
            return with_values(manifests.revealed(install.values))
        except ConnectError:  # Helm's message may quote a secret, so have Helm fail again on the masked values.
            pass
        with_values(install.values)
        raise ConnectError(f"The chart of {install.part.title} cannot take one of the stack's secrets as a value.")

    def _overlaid(self, published: list[Json]) -> list[Json]:
        lasting = [obj for obj in self._servable(published) if not contents.phases(obj)]
        overlay = self.step.install.overlay
        return overlay.apply(lasting) if overlay else lasting

    def _servable(self, published: list[Json]) -> list[Json]:
        """Drop each object that is there only because `helm template` takes every built-in API for served."""
        if not published or self.target.apis is None or not isinstance(self.step, ReleaseStep):
            return published
        lacking = contents.asked_apis(self.project / self.step.file) - self.target.apis
        return [obj for obj in published if not contents.presumes(obj, lacking)]

    def _revealed(self, secret: SecretStr) -> str:
        if isinstance(secret, LateSecret) and self.target.password:
            return secret.given(self.target.password)
        return secret.get_secret_value()


def _with_fields(obj: Json, fields: Json | None) -> Json:
    if fields and (obj["kind"], obj["metadata"]["name"]) == (fields["kind"], fields["metadata"]["name"]):
        return merge(obj, fields)
    return obj
