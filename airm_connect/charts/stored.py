"""How an image mirror, a patch and a policy are spelt wherever they are stored or hashed.

These forms name the post-renderer, which is an input of a release, and go into the digests in the stack's outputs. To
change one is to upgrade every release that has it, so none follows from a Python name.
"""

import json
from collections.abc import Sequence
from typing import Any

from airm_connect.charts.images import Mirror
from airm_connect.charts.platforms import EVERY_WORKLOAD
from airm_connect.kube.manifests import Json
from airm_connect.kube.patches import Patch
from airm_connect.kube.policy import Rules


def mirror_text(mirror: Mirror | None) -> str:
    return f"Mirror(prefix={mirror.prefix!r}, pull_secret={mirror.pull_secret!r})" if mirror else "None"


def mirror_arguments(mirror: Mirror) -> list[str]:
    return [mirror.prefix, mirror.pull_secret]


def read_mirror(arguments: Sequence[str]) -> Mirror:
    prefix, pull_secret = arguments
    return Mirror(prefix=prefix, pull_secret=pull_secret)


def patch_row(patch: Patch) -> list[Any]:
    return [patch.key, patch.kind, patch.name, patch.body]


def read_patch(row: Sequence[Any]) -> Patch:
    key, kind, name, body = row
    return Patch(key=key, kind=kind, name=name, body=body)


def unplaced_text(patterns: tuple[str, ...]) -> str:
    return "" if patterns == EVERY_WORKLOAD else json.dumps(patterns)


def rules_object(rules: Rules) -> Json:
    return {
        "metadata": rules.metadata,
        "pod_labels": rules.pod_labels,
        "placement": rules.placement,
        "requests": rules.requests,
        "doubled": list(rules.doubled),
    }


def read_rules(stored: Json) -> Rules:
    return Rules(
        metadata=stored["metadata"],
        pod_labels=stored["pod_labels"],
        placement=stored["placement"],
        requests=stored["requests"],
        doubled=stored["doubled"],
    )
