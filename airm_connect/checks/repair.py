"""Our own objects that have gone from the cluster, as they do with their namespace. Pulumi would not notice."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from airm_connect.catalog.parts import Manifest
from airm_connect.catalog.signatures import SIGNATURES
from airm_connect.charts import contents
from airm_connect.charts.staging import Staging
from airm_connect.checks.plan import Plan
from airm_connect.cluster.api import ApiError
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.desired import metrics, stack
from airm_connect.desired.install import Install
from airm_connect.manifests import Json, label_of


def missing(config: StackConfig, plan: Plan, installs: Sequence[Install], view: View) -> frozenset[str]:
    if not view.marked:
        return frozenset()
    exporters = stack.exporters(config, plan.facts.their_exporters)
    installed = [install for install in installs if install.mark in view.marked]
    objects = [obj for install in installed for obj in install.objects]
    objects += metrics.objects(config.metrics, metrics.with_any_password(config), config, exporters)
    namespaces = {install.namespace for install in installed} | {obj["metadata"].get("namespace") for obj in objects}
    namespaces -= {each["metadata"]["name"] for each in view.namespaces}
    return among(objects, view) | {f"Namespace {name}" for name in namespaces if name}


def from_manifests(installs: Sequence[Install], staging: Staging, view: View) -> frozenset[str]:
    """Of the parts that have no Helm release, once their controller is gone."""
    objects = [
        obj
        for install in installs
        if isinstance(source := install.part.controller, Manifest)
        and install.mark in view.marked
        and not view.controllers(SIGNATURES[install.part.key])
        for obj in contents.controller(staging.project / staging.stage(source, install.version), install)
    ]
    return among(objects, view)


def among(objects: Sequence[Json], view: View) -> frozenset[str]:
    def is_gone(obj: Json) -> bool:
        try:
            return view.find(obj) is None
        except ApiError:  # What we may not read is not known to be gone.
            return False

    with ThreadPoolExecutor(8) as pool:
        return frozenset(label_of(obj) for obj, gone in zip(objects, pool.map(is_gone, objects), strict=True) if gone)
