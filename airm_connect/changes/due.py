"""Which steps the next `up` has to run. Pulumi compares only inputs, so it does not see what the cluster has lost."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from airm_connect.airm import records
from airm_connect.charts import contents
from airm_connect.cluster.view import View
from airm_connect.kube import differences, discovery, free_text, patches, workloads
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.comparison import as_applied
from airm_connect.kube.manifests import CRD, Json, dig, label_of, manifest, masked, revealed, secrets_in
from airm_connect.parts.kit.decision import Decision
from airm_connect.parts.kit.install import Generated
from airm_connect.parts.kit.record import Record
from airm_connect.parts.registry import PARTS
from airm_connect.plan import objects, steps
from airm_connect.plan.graph import Plan


class Lapse(NamedTuple):
    """What has happened to a step's objects since the last run."""

    missing: tuple[str, ...] = ()
    """Each as `Kind namespace/name`."""
    unread: tuple[str, ...] = ()
    """The resources that may not be listed, which says nothing of their objects."""
    revisions: tuple[int, int] | None = None
    """Of a release that has moved on: ours, and its last."""

    @property
    def needs_repair(self) -> bool:
        return bool(self.missing or self.revisions)


def of_releases(view: View, record: Record) -> dict[str, Lapse]:
    """By part. It needs no plan, since Helm's records say what each release holds."""
    releases = {
        key: release
        for key, mark in view.marked.items()
        if key in PARTS and (release := view.helm.get(f"{mark.namespace}/{PARTS[key].name}"))
        if mark.settled and release.status == "deployed"
    }

    def lapse(key: str) -> Lapse:
        installed, ours, last = view.installed(releases[key]), record.revisions.get(key), releases[key].revision
        lasting = [obj for obj in installed.objects if not workloads.is_transient(obj)]
        found = _look_for(view, lasting, (crd["metadata"]["name"] for crd in installed.crds))
        return found._replace(revisions=(ours, last) if ours and ours != last else None)

    with ThreadPoolExecutor(8) as pool:
        return dict(zip(releases, pool.map(lapse, releases), strict=True))


def _look_for(view: View, wanted: Iterable[Json], crds: Iterable[str] = ()) -> Lapse:
    """One list for each kind and namespace, which is far quicker than a read for each object."""
    present = {crd["metadata"]["name"] for crd in view.crds}
    missing, unread = [f"{CRD} {name}" for name in crds if name not in present], set()
    collections: dict[tuple[discovery.Resource, str | None], list[Json]] = defaultdict(list)
    for obj in wanted:
        if resource := discovery.any_version_of(obj, view.served):
            collections[resource, obj["metadata"].get("namespace") if resource.namespaced else None].append(obj)
        else:
            missing.append(label_of(obj))
    for (resource, namespace), group in collections.items():
        # Most collections have one object of ours.
        query = {"fieldSelector": f"metadata.name={group[0]['metadata']['name']}"} if len(group) == 1 else {}
        try:
            if (listed := view.listed(resource)) is None:
                listed = view.items(resource.path(namespace=namespace), metadata_only=True, **query)
        except ApiError:
            unread.add(resource.plural)
            continue
        names = {each["metadata"]["name"] for each in listed if each["metadata"].get("namespace") == namespace}
        missing += (label_of(obj) for obj in group if obj["metadata"]["name"] not in names)
    return Lapse(tuple(missing), tuple(sorted(unread)))


@dataclass(frozen=True)
class Due:
    changed: frozenset[steps.Step] = frozenset()
    """New, or not as the last complete run had them."""
    again: frozenset[steps.Step] = frozenset()
    """To be run even if Pulumi finds their inputs the same."""
    unknown: frozenset[steps.Step] = frozenset()
    """Last run by a release of airm-connect that kept no digests."""
    lapses: Mapping[steps.Step, Lapse] = field(default_factory=dict)

    @classmethod
    def of(
        cls, plan: Plan, decisions: Mapping[str, Decision], record: Record, view: View, releases: Mapping[str, Lapse]
    ) -> Self:
        with ThreadPoolExecutor(8) as pool:
            found = pool.map(lambda step: _lapse(step, plan, record, view, releases), plan.steps)
        lapses = dict(zip(plan.steps, found, strict=True))
        holders = [step for step in plan.steps if step.key in plan.digests]
        unknown = holders if record.parts and not record.steps else []
        changed = {step for step in holders if not unknown and record.steps.get(step.key) != plan.digests[step.key]}
        again = {step for step, lapse in lapses.items() if lapse.needs_repair}
        for step in holders:
            key = step.install.part.key
            decision = decisions.get(key, Decision(""))
            if {steps.ReleaseStep: decision.resume, steps.CrdBundleStep: decision.crd_releases}.get(type(step)):
                again.add(step)
            if _lacks_secret_text(step, view):
                again.add(step)
            if any(_signs_of_change(step, record, view)) and not lapses[step].revisions:
                changed.add(step)
                # With no revision on record, other values may as well come from a `helm upgrade` by hand.
                if isinstance(step, steps.ReleaseStep) and key in releases and key not in record.revisions:
                    again.add(step)
        return cls(frozenset(changed), frozenset(again), frozenset(unknown), lapses)

    def __contains__(self, step: steps.Step) -> bool:
        return self.runs(step) or step in self.unknown

    def runs(self, step: steps.Step) -> bool:
        return step in self.changed or step in self.again

    def lost(self, step: steps.Step) -> tuple[str, ...]:
        """Its missing objects that are known to have been there. One that the stack has just gained is missing too."""
        maybe_new = step in self.changed or (step in self.unknown and isinstance(step, steps.ObjectStep))
        return () if maybe_new and not isinstance(step, steps.ReleaseStep) else self.lapses[step].missing

    @property
    def missing(self) -> frozenset[str]:
        return frozenset(label for lapse in self.lapses.values() for label in lapse.missing)


def _lapse(step: steps.Step, plan: Plan, record: Record, view: View, releases: Mapping[str, Lapse]) -> Lapse:
    install = step.install
    if not view.marked or (install.mark and install.mark not in view.marked):
        return Lapse()
    match step:
        case steps.ReleaseStep():
            return releases.get(install.part.key, Lapse())
        case steps.CrdBundleStep() if install.part.key in record.crds:
            return _look_for(view, (), record.crds[install.part.key].split())
        case steps.CrdBundleStep():
            text = contents.bundle_text(plan.project / step.file, install.namespace)
            outlines = contents.crd_outlines(text, install.skipped_crd_groups)
            return _look_for(view, (), (crd["metadata"]["name"] for crd in outlines))
        case steps.RegistrationStep():
            return _look_for(view, [manifest("v1", "Secret", records.SECRET, install.namespace)])
        case steps.RestartStep():
            return _look_for(view, [step.body])
    return _look_for(view, objects.of(step, plan.project))


def _lacks_secret_text(step: steps.Step, view: View) -> bool:
    """A patch's secret text is no input of its release, so Pulumi does not see it change."""
    install = step.install
    release = view.helm.get(install.release) if isinstance(step, steps.ReleaseStep) else None
    if not (release and patches.secret_texts(install.patches)):
        return False
    held = view.installed(release).objects
    # The part's other patches are for our own objects.
    wanted = patches.secret_texts(patch for patch in install.patches if any(map(patch.targets, held)))
    return not wanted <= free_text.texts(held)


def _signs_of_change(step: steps.Step, record: Record, view: View) -> Iterator[bool]:
    """What a digest does not show: a secret, or a later run that got some way before it failed."""
    install = step.install
    if isinstance(step, steps.CrdBundleStep | steps.ReleaseStep | steps.ObjectGroupStep):
        yield record.part(install.part.key).version != install.version
    if isinstance(step, steps.CrdBundleStep):
        applied = (dig(crd, "metadata", "annotations", contents.SOURCE) for crd in view.crds_of(install.part.signature))
        yield not set(applied) <= {None, step.file.name}
    if isinstance(step, steps.ReleaseStep) and (release := view.helm.get(install.release)):
        yield bool(differences.between(view.installed(release).values, revealed(install.values)))
    if isinstance(step, steps.ObjectStep | steps.RestartStep):
        secrets = secrets_in(step.body)
        if secrets and not any(isinstance(each, Generated) for each in secrets) and (live := view.find(step.body)):
            held = set(_texts(live))
            public = set(_texts(as_applied(masked(step.body))))
            yield not set(_texts(as_applied(revealed(step.body)))) <= held | public


def _texts(data: object) -> Iterator[str]:
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _texts(each)
    elif isinstance(data, str):
        yield data
