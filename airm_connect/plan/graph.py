"""From installs to steps and their edges."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic.alias_generators import to_snake

from airm_connect.charts import contents, lock
from airm_connect.charts.sources import Chart, Source
from airm_connect.charts.staging import Staging
from airm_connect.kube.manifests import Json, digest, label_of
from airm_connect.parts.kit.install import Handling, Install
from airm_connect.parts.kit.part import Need, Part
from airm_connect.parts.registry import PARTS
from airm_connect.plan.steps import (
    CrdBundleStep,
    NamespaceStep,
    ObjectGroupStep,
    ObjectStep,
    OwnershipStep,
    PasswordStep,
    RegistrationStep,
    ReleaseStep,
    RestartStep,
    Step,
    WebhookStep,
)

Steps = tuple[Step, ...]


@dataclass(frozen=True)
class Plan:
    project: Path
    steps: Steps
    """Each after all that it waits for."""
    provides: Mapping[Need, Steps]
    """What must be done for a part's CRDs to be served, or for it to count as running."""

    @classmethod
    def of(cls, installs: Sequence[Install], staging: Staging) -> Self:
        """`installs` holds each part after those that it needs."""
        builder = _Builder(staging, staging.stage_all(installs))
        for install in installs:
            builder.add(install)
        return cls(staging.project, tuple(builder.steps), builder.provides)

    @property
    def installs(self) -> list[Install]:
        """With their final values."""
        return list({id(step.install): step.install for step in self.steps}.values())

    @cached_property
    def digests(self) -> dict[str, str]:
        """Of each step that holds objects, by its key. Secrets are left out."""
        return {step.key: digest(content) for step in self.steps if (content := _content(step, self.project))}

    def steps_of(self, install: Install) -> Iterable[Step]:
        return (step for step in self.steps if step.install is install)


def _content(step: Step, project: Path) -> object:
    install = step.install
    labels = [install.metadata] if install.metadata else []
    match step:
        case NamespaceStep():
            return step.namespace, step.pod_security, *labels
        case CrdBundleStep():
            return (
                lock.digest((project / step.file).read_bytes()),
                install.namespace,
                install.skipped_crd_groups,
                *labels,
            )
        case ReleaseStep():
            return step.file.name, install.namespace, install.values, step.post_renderer
        case ObjectGroupStep():
            return lock.digest((project / step.file).read_bytes()), install.digest
        case RegistrationStep():
            return step.record.cluster_name, install.namespace
        case ObjectStep() | RestartStep():
            return step.body
    return None


@dataclass
class _Builder:
    staging: Staging
    files: Mapping[Source, Path]
    steps: list[Step] = field(default_factory=list)
    provides: dict[Need, Steps] = field(default_factory=dict)

    def add(self, install: Install) -> None:
        part = install.part
        if install.optional_values and install.controller:
            install = install.fitted_to(contents.default_values(self.staging.project / self.files[install.controller]))
        bundle = self._bundle(install)
        if install.password:
            self.steps.append(PasswordStep(install, install.password, ()))
        homes = self._add(
            NamespaceStep(install, stem, (), namespace, level) for stem, namespace, level in install.homes
        )
        ready = (*filter(None, [bundle]), *homes, *self._objects(install, install.before, homes))
        ready += self._prerequisites(part)
        if install.record:  # Late, so that a run that fails elsewhere makes no record.
            ready += self._add([RegistrationStep(install, "registration", ready, install.record)])
        for obj in install.chain:
            ready += self._objects(install, [obj], ready, gated=True)
        running = self._controller(install, ready)
        if install.admits:
            running += self._add([WebhookStep(install, part.name, running, install.admits)])
        running += self._objects(install, install.after, running, schema_from=bundle)
        running += self._objects(install, install.last, running)
        running += self._objects(install, install.kept, running, kept=True)
        if install.restarts:
            self.steps.append(RestartStep(install, f"{part.name}-restart", running, install.restarts))
        self.provides |= {Need(part.key, "crds"): (bundle,) if bundle else running, Need(part.key): running}

    def _add(self, steps: Iterable[Step]) -> Steps:
        added = tuple(steps)
        self.steps += added
        return added

    def _prerequisites(self, part: Part) -> Steps:
        """A part that is left out passes on its own."""
        return tuple(
            step
            for need in part.needs
            for step in (self.provides[need] if need in self.provides else self._prerequisites(PARTS[need.part]))
        )

    def _bundle(self, install: Install) -> CrdBundleStep | None:
        """Bundles go one at a time. Side by side they hold up the first releases, as Pulumi gives our providers four
        threads, and on two cores runs eight operations in all."""
        if not install.bundle:
            return None
        ahead = tuple(step for step in self.steps if isinstance(step, CrdBundleStep))[-1:]
        self.steps.append(bundle := CrdBundleStep(install, install.part.name, ahead, self.files[install.bundle]))
        return bundle

    def _controller(self, install: Install, ready: Steps) -> Steps:
        """The mark is removed with the uninstall, so it waits for all that the controller needs."""
        if not install.mark:
            return ready
        name = install.part.name
        mark = self._add(
            [OwnershipStep(install, to_snake(install.mark).replace("_", "-") if install.objects_only else name, ready)]
        )
        if not install.controller:
            return mark
        file = self.files[install.controller]
        if isinstance(install.controller, Chart):
            return self._add([ReleaseStep(install, name, mark, file, self.staging.post_renderer(install))])
        return self._add([ObjectGroupStep(install, name, mark, file)])

    def _objects(
        self,
        install: Install,
        objects: Iterable[Json],
        after: Steps,
        *,
        kept: bool = False,
        gated: bool = False,
        schema_from: CrdBundleStep | None = None,
    ) -> Steps:
        retain = kept or install.settings.retain
        return self._add(
            ObjectStep(install, _stem(obj), after, obj, _handling(install, obj), retain, gated, schema_from)
            for obj in objects
        )


def _handling(install: Install, obj: Json) -> Handling:
    """Our DaemonSets run on GPU nodes, for which nothing waits."""
    return install.handling.get(label_of(obj), Handling("never" if obj["kind"] == "DaemonSet" else "usual"))


def object_key(obj: Json) -> str:
    """Return the key of the step that holds one of our own objects."""
    return f"{obj['kind']}/{_stem(obj)}"


def _stem(obj: Json) -> str:
    """A part may have a pull secret of one name in its own namespace and in kube-system."""
    metadata = obj["metadata"]
    twin = obj.get("type") == "kubernetes.io/dockerconfigjson" and metadata["namespace"] == "kube-system"
    return str(metadata["name"].removeprefix("airm-")) + ("-kube-system" if twin else "")
