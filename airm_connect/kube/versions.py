"""Comparing versions, with or without their `v`."""

import re

Numbers = tuple[int, int, int]


def numbers(version: str | None) -> Numbers | None:
    """Parse a version, or return None for a tag such as `latest`. A pre-release counts as its release."""
    match = re.match(r"v?(\d+)\.(\d+)(?:\.(\d+))?", version or "")
    return (int(match[1]), int(match[2]), int(match[3] or 0)) if match else None


def older(version: str | None, other: str | None) -> bool:
    """Tell whether `version` is older than `other`. Return False where either is unknown."""
    first, second = numbers(version), numbers(other)
    return bool(first and second and first < second)
