"""The parts whose placement and pinned images wait for their next change of version.

Both restart pods, which an upgrade of airm-connect must not do to the agent or on GPU nodes, nor an adoption anywhere.
"""

from collections.abc import Mapping

from airm_connect.changes import upgrades
from airm_connect.charts import platforms
from airm_connect.cluster import owners
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.kube.manifests import Json, dig
from airm_connect.parts.kit.decision import Decision
from airm_connect.parts.kit.record import Facts, Record
from airm_connect.parts.kit.spec import PartSpec
from airm_connect.parts.registry import PARTS


def added_to(facts: Facts, config: StackConfig, decisions: Mapping[str, Decision], record: Record, view: View) -> Facts:
    """Return the facts with `awaiting_version`. An empty view leaves the answer to the record."""
    waiting = []
    for key, decision in decisions.items():
        part = PARTS[key]
        is_installed = decision.ours or (part.objects_mark and facts.device_config_only)
        must_not_restart = part.pods.undisturbed or key in facts.adopted or config.components.of(part).adopt
        if is_installed and must_not_restart and _waits(part, decision, record, view):
            waiting.append(key)
    return facts.model_copy(update={"awaiting_version": tuple(waiting)})


def _waits(part: PartSpec, decision: Decision, record: Record, view: View) -> bool:
    """Go by the record. An earlier release's, a lone component, a lost state and an adoption need the cluster too."""
    version, stored = part.version(decision.version), record.part(part.key)
    controllers = view.controllers(part.signature) if decision.ours else []
    running = [*controllers, *(view.device_configs if part.objects_mark else ())]
    is_placed = any(dig(obj, "metadata", "annotations", platforms.PLACED) for obj in running)
    if stored.ours or (part.objects_mark and record.facts.device_config_only and part.key in record.parts):
        recorded = record.facts.awaiting_version
        waited = not is_placed if recorded is None else part.key in recorded
        return waited and part.version(stored.version) == version
    return bool(running) and not is_placed and _version_of(part, controllers, view) in ("", version)


def _version_of(part: PartSpec, controllers: list[Json], view: View) -> str:
    if not controllers:
        return ""
    release = view.helm.get(owners.owner_of(controllers[0]).name)
    return part.version(view.installed(release).version) if release else upgrades.running(part, view)
