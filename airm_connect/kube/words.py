"""The words that YAML 1.1, and so Helm and kubectl, read as booleans. Pulumi passes them on as text."""

from collections.abc import Iterator

OFF = ("false", "no", "n", "off")
ON = ("true", "yes", "y", "on")
FIX = "Edit the file to say true or false, without quotes. `pulumi config set` would keep the quotes"


def in_place_of_booleans(before: object, after: object, pointer: str = "") -> Iterator[str]:
    """Point to each boolean that has become such a word."""
    if isinstance(before, bool) and isinstance(after, str) and after.strip().lower() in (*OFF, *ON):
        yield pointer
    elif isinstance(before, dict) and isinstance(after, dict):
        for key, value in before.items():
            yield from in_place_of_booleans(value, after.get(key), f"{pointer}/{key}")
    elif isinstance(before, list) and isinstance(after, list):
        for index, (old, new) in enumerate(zip(before, after, strict=False)):
            yield from in_place_of_booleans(old, new, f"{pointer}/{index}")
