"""The list of parts."""

from airm_connect.parts import (
    agent,
    aim_engine,
    appwrapper,
    cert_manager,
    external_secrets,
    forwarder,
    gateway_api,
    gpu_operator,
    kaiwo,
    kserve,
    kuberay,
    kueue,
)
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.part import Part

EVERY_PART = (
    cert_manager.PART,
    external_secrets.PART,
    gpu_operator.PART,
    kueue.PART,
    kuberay.PART,
    appwrapper.PART,
    kaiwo.PART,
    gateway_api.PART,
    kserve.PART,
    aim_engine.PART,
    forwarder.PART,
    agent.PART,
)
"""The parts, each after all that it needs."""

PARTS = {part.key: part for part in EVERY_PART if part.from_upstream}
"""The parts that have a key under `components`, by that key."""


def part_of(install: Install) -> Part:
    """Return an install's part with its functions. The install itself knows only the part's data."""
    return next(part for part in EVERY_PART if part is install.part)
