"""The list of parts."""

from importlib import import_module

from airm_connect.parts.kit.part import Part

_MODULES = (
    "cert_manager",
    "external_secrets",
    "gpu_operator",
    "kueue",
    "kuberay",
    "appwrapper",
    "kaiwo",
    "gateway_api",
    "kserve",
    "aim_engine",
    "forwarder",
    "agent",
)

EVERY_PART: tuple[Part, ...] = tuple(import_module(f"airm_connect.parts.{name}").PART for name in _MODULES)
"""Each after all that it needs."""

PARTS = {part.key: part for part in EVERY_PART if part.from_upstream}
"""Those that have a key under `components`."""
