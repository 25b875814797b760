"""The Pulumi program: one stack connects one cluster."""

from pathlib import Path

import pulumi
from pulumi.runtime import config as runtime_config

from airm_connect import outputs
from airm_connect.charts.staging import Staging
from airm_connect.config import load, rules
from airm_connect.desired import stack
from airm_connect.errors import ConnectError
from airm_connect.manifests import Json

from .cluster import stack_name
from .cluster_connection import ClusterConnection


async def main() -> Json:
    try:
        return await _connect()
    except ConnectError as error:
        raise pulumi.RunError(str(error)) from None


async def _connect() -> Json:
    # pulumi.Config cannot list keys, and an unknown one must be an error.
    values = runtime_config.get_config_env() | runtime_config.CONFIG.get()
    secret = [key for key in values if runtime_config.is_config_secret(key)]
    config = load.from_pulumi(Path.cwd(), pulumi.get_stack(), values, secret)
    for warning in rules.warnings(config):
        pulumi.warn(str(warning))

    # A program is not given its own state, but it may refer to its own stack.
    previous = await pulumi.StackReference("previous-run", stack_name()).outputs.future() or {}
    outputs.require_nothing_dropped(config, previous)
    Staging(Path.cwd(), pulumi.get_stack(), config.chart_mirror).stage_all(stack.installs(config))
    return ClusterConnection("airm", config).outputs
