"""Changes as sections of a comment, in which an edit that many objects or stacks share appears once."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from airm_connect.findings.finding import few
from airm_connect.markdown import Section

Edits = dict[str, list[str]]
"""The text of each edit, with the objects that get that edit."""
_NAMES = 10


def by_text(pairs: Iterable[tuple[str, str]]) -> Edits:
    """Gather pairs of an edit's text and an object's name."""
    edits: Edits = defaultdict(list)
    for text, name in pairs:
        edits[text].append(name)
    return dict(edits)


def sections(stacks: Mapping[str, Edits], *, is_open: bool = True) -> list[Section]:
    """Make one section of the edits that reach the same objects in the same stacks. The widest come first."""
    reach: dict[str, list[tuple[str, tuple[str, ...]]]] = defaultdict(list)
    for stack, edits in stacks.items():
        for text, names in edits.items():
            reach[text].append((stack, tuple(names)))
    texts: dict[tuple[tuple[str, tuple[str, ...]], ...], list[str]] = defaultdict(list)
    for text, places in reach.items():
        texts[tuple(places)].append(text)

    made = []
    for places_reached in sorted(texts, key=lambda places: (-len(places), -len(places[0][1]))):
        objects = set[str]().union(*(names for _, names in places_reached))
        reached = [stack for stack, _ in places_reached]
        title, lines = _counted(objects, "objects"), list(texts[places_reached])
        if len(objects) > 1:
            lines.append(f"# Objects: {few(objects, _NAMES)}")
        if len(stacks) > 1:
            title += f", in {_counted(reached, 'stacks')}"
        if 1 < len(reached) < len(stacks):
            lines.append(f"# Stacks: {few(reached, _NAMES)}")
        made.append(Section(title, "\n".join(lines), is_open))
    return made


def _counted(names: Collection[str], plural: str) -> str:
    return few(names) if len(names) == 1 else f"{len(names)} {plural}"
