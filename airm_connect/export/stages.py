"""The plan's steps, gathered into the few stages that each part needs: CRDs, credentials, controller, resources."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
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
    """The objects of each stage, by their labels."""
    after: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    supplied: list[tuple[Install, Json]] = field(default_factory=list)
    """The Secrets that the site has to make."""
    hooks: dict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))
    """The Helm hooks of each part. None of them is exported."""

    @classmethod
    def of(cls, plan: Plan, observed: Observed) -> Self:
        stages = cls()
        order = plan.with_namespaces_first()
        rendered = parallel_map(lambda step: entries.published(step, plan, observed), order)
        published = dict(zip(order, rendered, strict=True))
        defined = {step: entries.defined(step, plan, found) for step, found in published.items()}
        kinds = [resource for resources in defined.values() for resource in resources]
        for step, found in published.items():
            own_kinds: list[discovery.Resource] = []
            for sibling in plan.steps_of(step.install.part):
                own_kinds += defined.get(sibling, ())
            for obj in found:
                if label_of(obj) not in (*observed.theirs, *_ALWAYS_THERE):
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
        first = next((name for name in own if not name.endswith(_CRDS)), None)
        if not first:
            return
        for step in plan.steps_of(install.part):
            if isinstance(step, steps.CrdBundleStep):
                continue
            for needed in step.after:
                if needed.install is not install:
                    self.after[first] |= self._stage_to_await(needed)

    def _stage_to_await(self, step: steps.Step) -> set[str]:
        """Return the stage, if there is one, that another part waits for when it needs this step."""
        if isinstance(step, steps.CrdBundleStep):
            return self.held.keys() & {step.install.part.name + _CRDS}
        return set(self._names(step.install)[-1:])

    def _names(self, install: Install) -> list[str]:
        names = (install.part.name + suffix for suffix in _SUFFIXES)
        return [name for name in names if name in self.held]

    @cached_property
    def groups_with_webhooks(self) -> set[str]:
        """Collect the API groups that the export's own admission webhooks are called for."""
        webhooks = [webhook for entry in self.entries() for webhook in entry.body.get("webhooks") or ()]
        rules = [rule for webhook in webhooks for rule in webhook.get("rules") or ()]
        return {group for rule in rules for group in rule["apiGroups"]}

    def depth(self, name: str) -> int:
        return max((self.depth(earlier) + 1 for earlier in self.after[name]), default=0)

    def in_order(self) -> list[str]:
        return sorted(self.held, key=lambda name: (self.depth(name), name))

    def entries(self, *names: str) -> Iterator[Entry]:
        """Yield the entries of the named stages, or of all."""
        for name in names or self.in_order():
            for _, entry in sorted(self.held[name].items()):
                yield entry


def _suffix(step: steps.Step, entry: Entry, own_kinds: list[discovery.Resource]) -> str:
    """Choose the stage of a part that holds the object.

    Nothing waits for `-resources`. That stage also holds objects of the part's own kinds, which may need the part's
    webhook, as KServe's do.
    """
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
