"""CRDs whose `spec` stays the publisher's text. To parse and write their schemas again would take seconds."""

import re
from collections.abc import Iterable

from airm_connect.kube import manifests
from airm_connect.kube.manifests import CRD, Json

_NEXT_KEY = re.compile(r"\n[^\s#]")


class _Spec(str):
    """The lines of a CRD's `spec`, with that key."""


def parse(text: str) -> list[Json]:
    """Parse every object, but not the `spec` of a CRD in the usual block style."""
    objects = []
    for document in manifests.documents(text):
        start = document.find("\nspec:\n")
        if start < 0 or f"\nkind: {CRD}\n" not in document or "\n---" in document:
            objects += manifests.parse(document)
            continue
        following = _NEXT_KEY.search(document, start + 1)
        end = following.start() if following else len(document) - 1
        [crd] = manifests.parse(document[:start] + document[end:])
        objects.append(crd | {"spec": _Spec(document[start + 1 : end + 1])})
    return objects


def opened(obj: Json) -> Json:
    """Return the object with all of it parsed."""
    return obj | manifests.parse(str(obj["spec"]))[0] if isinstance(obj.get("spec"), _Spec) else obj


def dump(obj: Json) -> str:
    if not isinstance(spec := obj.get("spec"), _Spec):
        return manifests.dump(obj)
    return manifests.dump({key: value for key, value in obj.items() if key != "spec"}) + spec


def dump_all(objects: Iterable[Json]) -> str:
    return "".join(f"---\n{dump(obj)}" for obj in objects)
