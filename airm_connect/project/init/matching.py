"""The Helm values and the patches with which a part's objects stay as the site has them."""

import base64
from collections.abc import Iterator
from typing import Any

from pydantic import SecretStr

from airm_connect.changes import listing, overwrites
from airm_connect.changes.change_set import ChangeSet
from airm_connect.changes.step_change import StepChange
from airm_connect.charts import contents
from airm_connect.charts.installed import Installed
from airm_connect.config.models import StackConfig
from airm_connect.kube import differences, documents, patches
from airm_connect.kube.comparison import Outcome, as_applied, comparable
from airm_connect.kube.differences import Difference
from airm_connect.kube.manifests import Json, dig, from_leaves, label_of, leaves, merge, revealed, without
from airm_connect.parts.kit.part import Part
from airm_connect.parts.registry import part_of
from airm_connect.plan import steps
from airm_connect.project.init.keeper import Keeper

_PROXIES = {"HTTP_PROXY": "httpProxy", "HTTPS_PROXY": "httpsProxy"}
_SHORTEST_SECRET = 6
"""A chart's Secrets also hold values such as a port, which would turn up anywhere."""


class Unadoptable(Exception):
    """The part is left to be reused, which loses nothing."""


def site_values(part: Part, installed: Installed) -> tuple[Json, Json]:
    """The release's values that the stack can hold, and the stack's secret keys that stand for some others."""
    keys: Json = {}
    values = _without_proxy_logins(installed.values, keys)
    for path in part.reserved:
        values = without(values, path)
    return values, keys


def credentials(installed: Installed) -> Iterator[str]:
    """Yield what the release's Secrets hold, which is secret in any field."""
    for secret in (obj for obj in installed.objects if obj["kind"] == "Secret"):
        decoded = (
            base64.b64decode(data).decode(errors="replace") for data in as_applied(secret).get("data", {}).values()
        )
        yield from (text for text in decoded if len(text) >= _SHORTEST_SECRET)


def _without_proxy_logins(data: Any, keys: Json) -> Any:
    """Nulls go too, which Pulumi would drop. A patch makes up for what they did."""

    def is_login(name: object, value: object) -> bool:
        key = _PROXIES.get(str(name).upper())
        if found := bool(key and "@" in str(value)):
            keys[str(key)] = SecretStr(str(value))
        return found

    if isinstance(data, dict):
        kept = {name: value for name, value in data.items() if value is not None and not is_login(name, value)}
        left = {name: _without_proxy_logins(value, keys) for name, value in kept.items()}
        return {name: value for name, value in left.items() if value or value == kept[name]}
    if isinstance(data, list):
        return [
            _without_proxy_logins(each, keys) for each in data if not is_login(dig(each, "name"), dig(each, "value"))
        ]
    return data


def values(changes: ChangeSet, part: Part, keeper: Keeper) -> Json:
    """The site's own where they differ from ours, and the chart's defaults where ours would replace those."""
    for step in changes.plan.steps_of(part):
        if isinstance(step, steps.ReleaseStep):
            ours, theirs = revealed(step.install.our_values), revealed(step.install.settings.values)
            chart = contents.default_values(changes.plan.project / step.file)
            defaults = from_leaves(
                (path, default)
                for path, _ in leaves(ours)
                if (default := dig(chart, *path)) not in (None, [], {})
                if not any(f"{'.'.join(path)}.".startswith(f"{each}.") for each in part.reserved)
            )
            keeper.allow([chart, step.install.our_values])
            return from_leaves(
                (path, value) for path, value in leaves(merge(defaults, theirs)) if value != dig(ours, *path)
            )
    return {}


def patches_for(
    part: Part, config: StackConfig, as_it_is: ChangeSet, completed: ChangeSet, keeper: Keeper
) -> Iterator[Json]:
    """`completed` has the values that AIRM needs too. No patch undoes what those change."""
    finals = {label_of(obj): as_applied(obj) for change in completed.steps_of(part) for obj in change.objects}
    for change in as_it_is.steps_of(part):
        for loss in overwrites.of_crds(change):
            raise Unadoptable(f"ours would change {loss.what}")
        for outcome in change.outcomes if overwrites.takes_over(change) else ():
            final = finals.get(label_of(outcome.wanted))
            if not (final and outcome.live) or final["kind"] == "Secret":
                continue
            before, after = documents.opened(outcome.wanted), documents.opened(final)
            undone = [
                each
                for each in _departures(change, outcome, config)
                if differences.at(before, each.path) == differences.at(after, each.path)
            ]
            keeper.allow(listing.without_secrets(change, outcome.wanted) if undone else None)
            kept = [found._replace(old=keeper.kept(found.old, found.path)) for found in undone]
            if operations := list(patches.undoing(final, kept)):
                yield {"target": {"kind": final["kind"], "name": final["metadata"]["name"]}, "patch": operations}


def _departures(change: StepChange, outcome: Outcome, config: StackConfig) -> list[Difference]:
    if not isinstance(change.step, steps.ObjectStep):
        return overwrites.lost_fields(change, outcome)
    site = part_of(change.install).adoption.complete(outcome.live or {}, config)
    # What we would add to a spec counts too: a pinned image, for one, would restart the site's pods.
    found = differences.between(comparable(site), comparable(outcome.after))
    return [each for each in found if each.loses or each.path[0] == "spec"]
