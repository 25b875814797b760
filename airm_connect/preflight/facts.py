"""The facts of a cluster on which the installs depend."""

from collections.abc import Iterable

from airm_connect.cluster import marks
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.record import Facts, Record
from airm_connect.parts.registry import EVERY_PART, PARTS
from airm_connect.preflight import pod_security, surroundings, waiting_parts
from airm_connect.preflight.decisions import Decided


def of_stack(config: StackConfig, decided: Decided, record: Record, view: View, stack_name: str) -> Facts:
    recalled, claim = record.facts, view.marked.get(marks.CLAIM)
    # Release 0.2.0 recorded no folder, but until the next run its claim has the name from before a rename.
    first_name = claim.stack if claim and claim.owner == record.claim else stack_name
    ours = [key for key, decision in decided.decisions.items() if decision.ours]
    found = Facts(
        exported=recalled.exported,
        chart_folder=recalled.chart_folder or first_name.rpartition("/")[2],
        adopted=tuple(key for key in ours if _is_adopted(key, config, record, view)),
        distribution=surroundings.distribution(view) or recalled.distribution,
        direct_hosts=surroundings.direct_hosts(view, recalled.direct_hosts) if config.has_proxy else (),
        api_ports=surroundings.api_ports(view) if config.policy.network_policies else (),
        **of_parts(EVERY_PART, config, decided, record, view),
    )
    return waiting_parts.added_to(found, config, decided.decisions, record, view)


def _is_adopted(key: str, config: StackConfig, record: Record, view: View) -> bool:
    settings, mark = config.components.of(PARTS[key]), view.marked.get(key)
    # After a lost state: only an adoption retains a part without the stack saying so.
    by_mark = mark and mark.retain and not record.parts and "retain" not in settings.model_fields_set
    return bool(settings.adopt or key in record.facts.adopted or by_mark)


def of_parts(parts: Iterable[Part], config: StackConfig, decided: Decided, record: Record, view: View) -> Json:
    """Return the fields of `Facts` that are about these parts."""
    context = PreflightContext(config, decided.decisions, record.facts, view, previous=record)
    found: Json = {"site_subcharts": decided.site_subcharts, "cluster_domain": surroundings.other_domain(view)}
    found |= pod_security.facts(view, record.facts)
    for part in parts:
        found |= part.observe(context)
    return found
