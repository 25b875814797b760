"""The README's picture of the parts' graph, in Mermaid."""

from collections.abc import Iterator

from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.spec import Need
from airm_connect.parts.registry import EVERY_PART, PARTS


def _implied(need: Need) -> set[Need]:
    """List what is certain to be there once `need` is. A bundle of CRDs waits for no controller."""
    part = PARTS[need.part]
    if need.stage == "crds" and part.crds:
        return set()
    running = {Need(part.key), Need(part.key, "crds"), *part.needs}
    return running.union(*map(_implied, part.needs)) - {need}


def _edges(part: Part) -> Iterator[str]:
    implied = set[Need]().union(*map(_implied, part.needs))
    for need in part.needs:
        if need not in implied:
            yield f"{need.part} {'-.->' if need.stage == 'crds' else '-->'} {part.key}"


def mermaid() -> str:
    """Draw the graph without the edges that others imply. A dotted edge waits only for CRDs."""
    nodes = [f'{part.key}["{part.title}"]' for part in EVERY_PART]
    edges = [edge for part in EVERY_PART for edge in _edges(part)]
    return "\n  ".join(["flowchart LR", *nodes, *edges]) + "\n"
