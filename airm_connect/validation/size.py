"""How much config Pulumi can hand to the program."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from airm_connect.config.schema import NAMESPACE
from airm_connect.errors import Problem
from airm_connect.kube.manifests import revealed

# It all goes into one environment variable, and Linux allows one 128 KiB, with its name and a closing zero.
MAX_BYTES = 128 * 1024 - len("PULUMI_CONFIG=\0")
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


def of(config: Mapping[str, Any]) -> int:
    """Count the bytes as Pulumi encodes them. A secret that is still encrypted counts as a few."""
    texts = {key: _as_text(value) for key, value in revealed(dict(config)).items()}
    return len(_as_go_json(texts).encode())


def problems(config: Mapping[str, Any], decoded: Mapping[str, Any]) -> Iterator[Problem]:
    """Name the largest key of a config that is too large. `decoded` has the maps that `config` may have as text."""
    if (total := of(config)) <= MAX_BYTES:
        return
    path: list[str] = []
    value = revealed(dict(decoded))
    while isinstance(value, dict) and value:
        sizes = {key: len(_as_text(item)) for key, item in value.items()}
        largest = max(sizes, key=sizes.__getitem__)
        if path and 2 * sizes[largest] < sum(sizes.values()):
            break
        path.append(largest)
        value = value[largest]
    fix = "Shorten it, or remove other keys"
    if "-----BEGIN CERTIFICATE-----" in str(value):
        fix = "For a CA or a certificate, put the PEM in a file in the project, and set the key to that file's name"
    yield Problem(
        ".".join(path).removeprefix(f"{NAMESPACE}:"),
        f"is the largest part of {total:,} bytes of config, and Pulumi can pass on only {MAX_BYTES:,}. {fix}",
    )


def _as_text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else _as_go_json(value)


def _as_go_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).translate(_GO_ESCAPES)
