"""The plan: the parts' installs as one graph of steps. No edge is made anywhere else."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic.alias_generators import to_snake

from airm_connect.charts import contents, lock
from airm_connect.charts.sources import Chart, Source
from airm_connect.charts.staging import Staging
from airm_connect.errors import ConfigError, ConnectError
from airm_connect.kube.manifests import Json, digest
from airm_connect.kube.pod_security import LEVELS
from airm_connect.parallel import parallel_map
from airm_connect.parts.kit.install import Install, OwnObject, Phase
from airm_connect.parts.kit.spec import Need, PartSpec
from airm_connect.parts.registry import PARTS
from airm_connect.plan import chart_problems, privileges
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
    """The steps, each after all that it waits for."""

    @classmethod
    def of(cls, installs: Sequence[Install], staging: Staging) -> "Plan":
        return Planner(staging).add(installs)

    @property
    def installs(self) -> list[Install]:
        """List the installs, with their final values."""
        return list({step.install.part: step.install for step in self.steps}.values())

    @cached_property
    def digests(self) -> dict[str, str]:
        """Digest each step that holds objects, by its key. Secrets are left out."""
        return {step.key: digest(content) for step in self.steps if (content := _content(step, self.project))}

    def steps_of(self, part: PartSpec) -> list[Step]:
        return [step for step in self.steps if step.install.part is part]

    def only(self, parts: Collection[PartSpec]) -> "Plan":
        return Plan(self.project, tuple(step for step in self.steps if step.install.part in parts))

    def with_namespaces_first(self) -> list[Step]:
        """Order the steps for applying by hand. Parts that share a namespace get the most permissive level."""
        namespaces = [step for step in self.steps if isinstance(step, NamespaceStep)]
        by_level = sorted(namespaces, key=lambda step: LEVELS.index(step.pod_security))
        once = {step.namespace: step for step in by_level}
        return [*once.values(), *(step for step in self.steps if step not in namespaces)]


def _content(step: Step, project: Path) -> object:
    """Return what a step's digest covers. The stack's outputs store the digests: never change this."""
    install = step.install
    labels = [install.metadata] if install.metadata else []
    match step:
        case NamespaceStep():
            return step.namespace, step.level, *labels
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
class Planner:
    """Grows one graph, so that the components of a program can add their parts one after another."""

    staging: Staging
    _steps: list[Step] = field(default_factory=list)
    _provides: dict[Need, Steps] = field(default_factory=dict)
    """The steps after which a part's CRDs are served, or after which the part counts as running."""
    _passed_over: dict[str, PartSpec] = field(default_factory=dict)
    """The keys of the parts that were needed before they were added, each with the first part that needed it."""

    def add(self, installs: Sequence[Install]) -> Plan:
        """Stage the charts, and return the new steps. `installs` holds each part after those that it needs."""
        wanted: dict[Source, str] = {}
        for install in installs:
            wanted |= dict.fromkeys(install.sources, install.version)
        files = self.staging.stage_all(wanted)
        start = len(self._steps)
        for install in parallel_map(lambda install: self._fitted(install, files), installs):
            self._add_part(install, files)
        plan = Plan(self.staging.project, tuple(self._steps[start:]))
        found = parallel_map(
            lambda install: list(chart_problems.of_install(install, plan.steps_of(install.part), plan.project)),
            plan.installs,
        )
        if problems := [problem for of_part in found for problem in of_part]:
            raise ConfigError(problems)
        return plan

    def _fitted(self, install: Install, files: Mapping[Source, Path]) -> Install:
        """Complete the install with what only its chart can tell."""
        if not install.controller:
            return install
        project, file = self.staging.project, files[install.controller]
        if install.optional_values:
            install = install.fitted_to(contents.default_values(project / file))
        return privileges.granted(install, project, file)

    def _add_part(self, install: Install, files: Mapping[Source, Path]) -> None:
        part = install.part
        if needing := self._passed_over.get(part.key):
            raise ConnectError(f"Declare {part.title} before {needing.title}, which needs it.")
        bundle = self._bundle(install, files)
        if install.password:
            self._add(PasswordStep(install, install.password, ()))
        homes = self._add(*(NamespaceStep(install, stem, (), name, level) for stem, name, level in install.homes))
        ready = (*filter(None, [bundle]), *homes, *self._objects(install, Phase.BEFORE, homes))
        ready += self._prerequisites(part, part)
        if install.record:  # Late, so that a run that fails elsewhere makes no record.
            ready += self._add(RegistrationStep(install, "registration", ready, install.record))
        for own in install.own:
            if own.phase is Phase.CREDENTIALS:
                ready += self._add(_object_step(install, own, ready))

        running = self._controller(install, ready, files)
        if install.admits:
            running += self._add(WebhookStep(install, part.name, running, install.admits))
        running += self._objects(install, Phase.AFTER, running, schema_from=bundle)
        running += self._objects(install, Phase.LAST, running)
        running += self._objects(install, Phase.KEPT, running)
        if install.restarts:
            self._add(RestartStep(install, f"{part.name}-restart", running, install.restarts))
        self._provides |= {Need(part.key, "crds"): (bundle,) if bundle else running, Need(part.key): running}

    def _add(self, *steps: Step) -> Steps:
        self._steps += steps
        return steps

    def _prerequisites(self, part: PartSpec, waiting: PartSpec) -> Steps:
        """List the steps that `waiting` needs for `part`. A part that is left out passes on its own needs."""
        found: Steps = ()
        for need in part.needs:
            if need in self._provides:
                found += self._provides[need]
            else:
                self._passed_over.setdefault(need.part, waiting)
                found += self._prerequisites(PARTS[need.part], waiting)
        return found

    def _bundle(self, install: Install, files: Mapping[Source, Path]) -> CrdBundleStep | None:
        if not install.bundle:
            return None
        # Bundles take turns. Side by side they would hold up the first releases, as Pulumi gives our providers four
        # threads, and on two cores runs eight operations in all.
        ahead = tuple(step for step in self._steps if isinstance(step, CrdBundleStep))[-1:]
        bundle = CrdBundleStep(install, install.part.name, ahead, files[install.bundle])
        self._add(bundle)
        return bundle

    def _controller(self, install: Install, ready: Steps, files: Mapping[Source, Path]) -> Steps:
        if not install.mark:
            return ready
        name = to_snake(install.mark).replace("_", "-") if install.objects_only else install.part.name
        # Removing the mark uninstalls the release, so the mark waits for all that the controller needs.
        mark = self._add(OwnershipStep(install, name, ready))
        if not install.controller:
            return mark
        file, overlay = files[install.controller], install.overlay
        if isinstance(install.controller, Chart):
            return self._add(ReleaseStep(install, name, mark, file, overlay and self.staging.post_renderer(overlay)))
        return self._add(ObjectGroupStep(install, name, mark, file))

    def _objects(self, install: Install, phase: Phase, after: Steps, schema_from: CrdBundleStep | None = None) -> Steps:
        return self._add(*(_object_step(install, own, after, schema_from) for own in install.own if own.phase is phase))


def _object_step(install: Install, own: OwnObject, after: Steps, schema_from: CrdBundleStep | None = None) -> Step:
    retain = own.phase is Phase.KEPT or install.settings.retain
    return ObjectStep(install, _stem(own.body), after, own.body, own.phase, own.handling, retain, schema_from)


def object_key(obj: Json) -> str:
    """Return the key of the step that holds one of our own objects."""
    return f"{obj['kind']}/{_stem(obj)}"


def _stem(obj: Json) -> str:
    metadata = obj["metadata"]
    # A part may have a pull secret of one name in its own namespace and in kube-system.
    twin = obj.get("type") == "kubernetes.io/dockerconfigjson" and metadata["namespace"] == "kube-system"
    return str(metadata["name"].removeprefix("airm-")) + ("-kube-system" if twin else "")
