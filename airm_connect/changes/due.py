"""The steps that the next `up` has to run. Pulumi compares only inputs, so it does not see what the cluster lost."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from airm_connect.airm import records
from airm_connect.changes import drift
from airm_connect.changes.drift import OtherRevision
from airm_connect.charts import contents
from airm_connect.cluster.view import View
from airm_connect.kube import differences, discovery, free_text, patches
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.comparison import as_applied
from airm_connect.kube.manifests import CRD, Json, dig, label_of, manifest, masked, revealed, secrets_in
from airm_connect.parallel import parallel_map
from airm_connect.parts.kit.decision import Decision
from airm_connect.parts.kit.install import LateSecret
from airm_connect.parts.kit.record import Record
from airm_connect.parts.kit.spec import PartSpec
from airm_connect.parts.registry import PARTS
from airm_connect.plan import steps
from airm_connect.plan.graph import Plan
from airm_connect.plan.render import render


class Lapse(NamedTuple):
    """What has happened to a step's objects since the last run."""

    missing: tuple[str, ...] = ()
    """The objects that are gone, as `Kind namespace/name`."""
    unread: tuple[str, ...] = ()
    """The resources that may not be listed, which says nothing of their objects."""
    other_revision: OtherRevision | None = None

    @property
    def needs_repair(self) -> bool:
        return bool(self.missing or self.other_revision)


class Due(NamedTuple):
    changed: bool = False
    """True for a step that is new, or not as the last complete run had it."""
    again: bool = False
    """True for a step that must run even if Pulumi finds its inputs the same."""
    unknown: bool = False
    """True for a step that was last run by a release of airm-connect that kept no digests."""
    lapse: Lapse = Lapse()

    @property
    def runs(self) -> bool:
        return self.changed or self.again

    @property
    def may_run(self) -> bool:
        return self.runs or self.unknown


def lapses_of_releases(view: View, record: Record) -> dict[str, Lapse]:
    """Look at our settled releases, by part. Helm's records say what each holds, so no plan is needed."""

    def lapse(part: PartSpec) -> Lapse | None:
        release = drift.our_release(view, part)
        if not (release and release.status == "deployed" and view.marked[part.key].settled):
            return None
        crds = [crd["metadata"]["name"] for crd in view.installed(release).crds]
        found = _look_for(view, drift.lasting_objects(view, release), crds)
        return found._replace(other_revision=drift.other_revision(view, record, part))

    lapses = parallel_map(lapse, PARTS.values(), threads=8)
    return {key: found for key, found in zip(PARTS, lapses, strict=True) if found is not None}


def of_step(
    step: steps.Step, plan: Plan, decision: Decision, record: Record, view: View, releases: Mapping[str, Lapse]
) -> Due:
    lapse = _lapse(step, plan, record, view, releases)
    if step.key not in plan.digests:
        return Due(again=lapse.needs_repair, lapse=lapse)
    key = step.install.part.key
    is_release = isinstance(step, steps.ReleaseStep)
    unknown = bool(record.parts) and not record.steps
    has_signs = any(_signs_of_change(step, record, view)) and not lapse.other_revision
    reasons_to_repeat = (
        lapse.needs_repair,
        is_release and decision.resume,
        isinstance(step, steps.CrdBundleStep) and decision.crd_releases,
        _lacks_secret_text(step, view),
        # With no revision on record, other values may as well come from a `helm upgrade` by hand.
        is_release and has_signs and key in releases and key not in record.revisions,
    )
    changed = has_signs or (not unknown and record.steps.get(step.key) != plan.digests[step.key])
    return Due(changed, any(reasons_to_repeat), unknown, lapse)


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
            return _look_for(view, (), [crd["metadata"]["name"] for crd in render(step, plan.project).crd_outlines])
        case steps.RegistrationStep():
            return _look_for(view, [manifest("v1", "Secret", records.SECRET, install.namespace)])
    return _look_for(view, render(step, plan.project).objects)


def _look_for(view: View, wanted: Iterable[Json], crds: Iterable[str] = ()) -> Lapse:
    """Find the missing objects. One list for each kind and namespace is far quicker than a read for each object."""
    present = {crd["metadata"]["name"] for crd in view.crds}
    missing = [f"{CRD} {name}" for name in crds if name not in present]
    unread = set()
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
            listed = view.listed(resource)
            if listed is None:
                listed = view.items(resource.path(namespace=namespace), metadata_only=True, **query)
        except ApiError:
            unread.add(resource.plural)
            continue
        names = {live["metadata"]["name"] for live in listed if live["metadata"].get("namespace") == namespace}
        missing += (label_of(obj) for obj in group if obj["metadata"]["name"] not in names)
    return Lapse(tuple(missing), tuple(sorted(unread)))


def _lacks_secret_text(step: steps.Step, view: View) -> bool:
    """Tell whether a patch's secret text has changed. Pulumi cannot, since that text is no input of the release."""
    install = step.install
    release = view.helm.get(install.release) if isinstance(step, steps.ReleaseStep) else None
    if not (release and patches.secret_texts(install.patches)):
        return False
    held = view.installed(release).objects
    # The part's other patches are for our own objects.
    wanted = patches.secret_texts(patch for patch in install.patches if any(map(patch.targets, held)))
    return not wanted <= free_text.texts(held)


def _signs_of_change(step: steps.Step, record: Record, view: View) -> Iterator[bool]:
    """Look for what a digest does not show: a new secret, or a later run that got some way before it failed."""
    install = step.install
    if isinstance(step, steps.CrdBundleStep | steps.ReleaseStep | steps.ObjectGroupStep):
        yield record.part(install.part.key).version != install.version
    if isinstance(step, steps.CrdBundleStep):
        applied = (dig(crd, "metadata", "annotations", contents.SOURCE) for crd in view.crds_of(install.part.signature))
        yield not set(applied) <= {None, step.file.name}
    if isinstance(step, steps.ReleaseStep) and (release := view.helm.get(install.release)):
        yield bool(differences.between(view.installed(release).values, revealed(install.values)))
    if isinstance(step, steps.ObjectStep | steps.RestartStep):
        yield _has_new_secret(step.body, view)


def _has_new_secret(body: Json, view: View) -> bool:
    secrets = secrets_in(body)
    if not secrets or any(isinstance(secret, LateSecret) for secret in secrets):
        return False
    live = view.find(body)
    if not live:
        return False
    known = {*_texts(live), *_texts(as_applied(masked(body)))}
    return not set(_texts(as_applied(revealed(body)))) <= known


def _texts(data: object) -> Iterator[str]:
    if isinstance(data, dict):
        yield from _texts(list(data.values()))
    elif isinstance(data, list):
        for inner in data:
            yield from _texts(inner)
    elif isinstance(data, str):
        yield data
