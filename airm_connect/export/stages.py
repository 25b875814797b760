"""The plan's steps, gathered into the few stages that each part needs: CRDs, credentials, controller, resources."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

from airm_connect.charts import contents
from airm_connect.export import entries
from airm_connect.export.entries import Entry
from airm_connect.export.lock import Observed
from airm_connect.kube import discovery
from airm_connect.kube.manifests import CRD, Json, label_of
from airm_connect.parallel import parallel_map
from airm_connect.parts.kit.install import Install, Phase
from airm_connect.plan import steps
from airm_connect.plan.graph import Plan

BASE = "base"
"""The stage of the namespaces and the marks."""
_CRDS, _CREDENTIALS, _CONTROLLER, _RESOURCES = _SUFFIXES = ("-crds", "-credentials", "", "-resources")
_ALWAYS_THERE = ("Namespace default", "Namespace kube-system")


@dataclass
class Stages:
    held: dict[str, dict[str, Entry]] = field(default_factory=lambda: defaultdict(dict))
    """By stage, its objects by their labels."""
    after: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    supplied: list[tuple[Install, Json]] = field(default_factory=list)
    """The Secrets that the site has to make."""
    hooks: dict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))
    """By part. None of them is exported."""

    @classmethod
    def of(cls, plan: Plan, observed: Observed) -> Self:
        stages, order = cls(), plan.with_namespaces_first()
        published = dict(
            zip(order, parallel_map(lambda step: entries.published(step, plan, observed), order), strict=True)
        )
        defined = {step: entries.defined(step, plan, found) for step, found in published.items()}
        kinds = [resource for resources in defined.values() for resource in resources]
        for step, found in published.items():
            own_kinds = [resource for each in plan.steps_of(step.install.part) for resource in defined.get(each, ())]
            for obj in (obj for obj in found if label_of(obj) not in (*observed.theirs, *_ALWAYS_THERE)):
                stages._take(step, entries.of(step, obj, kinds), own_kinds)
        for install in plan.installs:
            stages.supplied += ((install, secret) for secret in install.supplied)
            stages._order(install, plan)
        return stages

    def _take(self, step: steps.Step, entry: Entry, own_kinds: list[discovery.Resource]) -> None:
        obj, install = entry.body, step.install
        if contents.phases(obj):
            self.hooks[install.part.key].append(obj)
        elif obj["kind"] == "Secret" and obj.get("data") and not isinstance(step, steps.ObjectStep):
            self.supplied.append((install, obj))  # A chart may have made it up, or taken it from a value.
        else:
            suffix = _suffix(step, entry, own_kinds)
            name = BASE if isinstance(step, steps.NamespaceStep) else install.part.name + suffix
            self.add(name, entry._replace(awaited=suffix != _RESOURCES))

    def add(self, name: str, entry: Entry) -> None:
        self.held[name][label_of(entry.body)] = entry

    def _order(self, install: Install, plan: Plan) -> None:
        own = self._names(install)
        for earlier, later in pairwise([BASE, *own]):
            self.after[later].add(earlier)
        waiting = (step for step in plan.steps_of(install.part) if not isinstance(step, steps.CrdBundleStep))
        needed = (earlier for step in waiting for earlier in step.after if earlier.install is not install)
        first = next((name for name in own if not name.endswith(_CRDS)), None)
        for step in needed if first else ():
            theirs = (
                [step.install.part.name + _CRDS] if isinstance(step, steps.CrdBundleStep) else self._names(step.install)
            )
            self.after[str(first)] |= self.held.keys() & theirs[-1:]

    def _names(self, install: Install) -> list[str]:
        return [name for suffix in _SUFFIXES if (name := install.part.name + suffix) in self.held]

    def depth(self, name: str) -> int:
        return max((self.depth(earlier) + 1 for earlier in self.after[name]), default=0)

    def in_order(self) -> list[str]:
        return sorted(self.held, key=lambda name: (self.depth(name), name))

    def entries(self, *names: str) -> Iterator[Entry]:
        """Of those stages, or of all."""
        return (entry for name in names or self.in_order() for _, entry in sorted(self.held[name].items()))


def _suffix(step: steps.Step, entry: Entry, own_kinds: list[discovery.Resource]) -> str:
    """Nothing waits for the last. It holds a part's own kinds too, which may need its webhook, as KServe's do."""
    obj = entry.body
    if obj["kind"] == CRD:
        return _CRDS
    if not entry.awaited:
        return _RESOURCES
    if not isinstance(step, steps.ObjectStep):
        return _RESOURCES if "/" in obj["apiVersion"] and discovery.any_version_of(obj, own_kinds) else _CONTROLLER
    if step.phase is Phase.CREDENTIALS:
        return _CREDENTIALS
    return _RESOURCES if step.install.mark and step.phase is not Phase.BEFORE else _CONTROLLER
