"""A step's objects as Git holds them: placed in their namespaces, and without hooks or what controllers fill in."""

import base64
from collections.abc import Iterator
from typing import NamedTuple

from airm_connect.charts import contents
from airm_connect.charts.overlay import is_kept
from airm_connect.cluster.owners import EXPORTED
from airm_connect.export.lock import Observed
from airm_connect.kube import crd_text, discovery
from airm_connect.kube.comparison import as_applied
from airm_connect.kube.manifests import CRD, Json, dig, merge
from airm_connect.parts.kit.install import Install
from airm_connect.plan import steps
from airm_connect.plan.graph import Plan
from airm_connect.plan.render import RenderTarget, render


class Entry(NamedTuple):
    body: Json
    install: Install | None = None
    kept: bool = False
    """Whether the object stays in the cluster when it leaves Git."""
    awaited: bool = True
    """Whether to wait for the object's health. False for one that depends on GPU nodes or a load balancer."""


def published(step: steps.Step, plan: Plan, observed: Observed) -> list[Json]:
    """List a step's objects and hooks. A chart is rendered for the APIs on record, whichever Helm does that."""
    rendering = render(step, plan.project, RenderTarget(observed.kubernetes, frozenset(observed.apis)))
    return [*map(crd_text.opened, rendering.whole_objects()), *rendering.all_hooks]


def defined(step: steps.Step, plan: Plan, found: list[Json]) -> list[discovery.Resource]:
    """List the kinds that a step defines, with those that a CRD bundle leaves to the site's own NFD or KMM."""
    if isinstance(step, steps.CrdBundleStep):
        found = contents.crd_outlines(contents.bundle_text(plan.project / step.file, step.install.namespace))
    resources: list[discovery.Resource] = []
    for obj in found:
        if obj["kind"] == CRD:
            resources += discovery.defined_by(obj)
    return resources


def of(step: steps.Step, obj: Json, kinds: list[discovery.Resource]) -> Entry:
    install, body = step.install, as_applied(obj)
    for given, settled in zip(_holders_of_a_ca(obj), _holders_of_a_ca(body), strict=True):
        settled.pop("caBundle", None)
        if b"CERTIFICATE" in base64.b64decode(given.get("caBundle") or ""):  # The site's own, and no placeholder.
            settled["caBundle"] = given["caBundle"]
    if not isinstance(step, steps.ObjectStep):
        body = discovery.placed(body, install.namespace, kinds)
    kept = obj["kind"] in (CRD, "Namespace") or is_kept(body) or install.settings.retain
    awaited = obj["kind"] != "DaemonSet"
    if isinstance(step, steps.ObjectStep):
        kept = kept or bool(step.retain)
        awaited = awaited and step.handling.wait != "never"
    return Entry(merge(body, {"metadata": {"annotations": {EXPORTED: install.release}}}), install, kept, awaited)


def _holders_of_a_ca(obj: Json) -> Iterator[Json]:
    yield from (webhook["clientConfig"] for webhook in obj.get("webhooks") or ())
    if obj["kind"] == "APIService":
        yield obj["spec"]
    if conversion := dig(obj, "spec", "conversion", "webhook", "clientConfig"):
        yield conversion
