"""Our own objects that have gone from the cluster, as they do with their namespace. Pulumi would not notice."""

from concurrent.futures import ThreadPoolExecutor

from airm_connect.kube.api import ApiError
from airm_connect.kube.manifests import Json, label_of
from airm_connect.kube.view import View
from airm_connect.plan import objects, steps
from airm_connect.plan.graph import Plan


def missing(plan: Plan, view: View) -> frozenset[str]:
    def worth_a_look(step: steps.Step) -> bool:
        install = step.install
        if not view.marked or (install.mark and install.mark not in view.marked):
            return False
        # A manifest has dozens of objects, so its controller stands for them.
        lost_manifest = isinstance(step, steps.Manifest) and not view.controllers(install.part.signature)
        return lost_manifest or isinstance(step, steps.Object | steps.Namespace)

    def is_gone(obj: Json) -> bool:
        try:
            return view.find(obj) is None
        except ApiError:  # What we may not read is not known to be gone.
            return False

    ours = [obj for step in plan.steps if worth_a_look(step) for obj in objects.of(step, plan.project)]
    with ThreadPoolExecutor(8) as pool:
        return frozenset(label_of(obj) for obj, gone in zip(ours, pool.map(is_gone, ours), strict=True) if gone)
