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
"""The length below which a Secret's value, such as a port, would turn up anywhere, and so counts as no secret."""


class Unadoptable(Exception):
    """The reason that a part cannot be adopted. The part is then reused, which loses nothing."""


def site_values(part: Part, installed: Installed) -> tuple[Json, Json]:
    """Return the release's values that the stack can hold, and the stack's secret keys that stand for some others."""
    keys: Json = {}
    values = _without_proxy_logins(installed.values, keys)
    for path in (*part.reserved, *part.adoption.superseded):
        values = without(values, path)
    return values, keys


def credentials(installed: Installed) -> Iterator[str]:
    """Yield what the release's Secrets hold, which is secret in any field."""
    for obj in installed.objects:
        if obj["kind"] != "Secret":
            continue
        for encoded in as_applied(obj).get("data", {}).values():
            text = base64.b64decode(encoded).decode(errors="replace")
            if len(text) >= _SHORTEST_SECRET:
                yield text


def _without_proxy_logins(data: Any, keys: Json) -> Any:
    """Copy the data without the proxy URLs that hold a login, and put those into `keys`.

    Nulls go too, which Pulumi would drop. A patch makes up for what they did.
    """

    def is_login(name: object, value: object) -> bool:
        key = _PROXIES.get(str(name).upper())
        if not key or "@" not in str(value):
            return False
        keys[key] = SecretStr(str(value))
        return True

    if isinstance(data, dict):
        kept = {name: value for name, value in data.items() if value is not None and not is_login(name, value)}
        left = {name: _without_proxy_logins(value, keys) for name, value in kept.items()}
        return {name: value for name, value in left.items() if value or value == kept[name]}
    if isinstance(data, list):
        return [
            _without_proxy_logins(item, keys) for item in data if not is_login(dig(item, "name"), dig(item, "value"))
        ]
    return data


def values(changes: ChangeSet, part: Part, keeper: Keeper) -> Json:
    """Return the site's values where they differ from ours, and the chart's defaults where ours would replace those."""
    for step in changes.plan.steps_of(part):
        if isinstance(step, steps.ReleaseStep):
            ours, theirs = revealed(step.install.our_values), revealed(step.install.settings.values)
            chart = contents.default_values(changes.plan.project / step.file)
            defaults = from_leaves(_replaced_defaults(part, ours, chart))
            keeper.allow([chart, step.install.our_values])
            return from_leaves(
                (path, value) for path, value in leaves(merge(defaults, theirs)) if value != dig(ours, *path)
            )
    return {}


def _replaced_defaults(part: Part, ours: Json, chart: Json) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each default of the chart that our values replace, unless the part reserves that value."""
    for path, _ in leaves(ours):
        default = dig(chart, *path)
        if default in (None, [], {}):
            continue
        if not any(f"{'.'.join(path)}.".startswith(f"{reserved}.") for reserved in part.reserved):
            yield path, default


def patches_for(
    part: Part, config: StackConfig, as_it_is: ChangeSet, completed: ChangeSet, keeper: Keeper
) -> Iterator[Json]:
    """Yield the patches that keep the part's objects as the site has them.

    `completed` also has the values that AIRM needs. No patch undoes what those values change.
    """
    finals: dict[str, Json] = {}
    for change in completed.steps_of(part):
        finals |= {label_of(obj): as_applied(obj) for obj in change.objects}
    for change in as_it_is.steps_of(part):
        for loss in overwrites.of_crds(change):
            raise Unadoptable(f"ours would change {loss.what}")
        if not overwrites.takes_over(change):
            continue
        for outcome in change.outcomes:
            final = finals.get(label_of(outcome.wanted))
            if not (final and outcome.live) or final["kind"] == "Secret":
                continue
            before, after = documents.opened(outcome.wanted), documents.opened(final)
            undone = [
                departure
                for departure in _departures(change, outcome, config)
                if differences.at(before, departure.path) == differences.at(after, departure.path)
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
    return [difference for difference in found if difference.loses or difference.path[0] == "spec"]
