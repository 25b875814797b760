"""The Pulumi program: one stack connects one cluster."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pulumi
from pulumi.runtime import config as runtime_config

from airm_connect import machine, preflight
from airm_connect.charts.staging import Staging
from airm_connect.config import Site, StackConfig
from airm_connect.errors import ConnectError
from airm_connect.findings import journal
from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import Json
from airm_connect.parts.registry import PARTS
from airm_connect.project import interrupted
from airm_connect.validation import load

from . import gate
from .cluster import stack_name
from .cluster_connection import ClusterConnection


async def main() -> Json:
    machine.collect_garbage_rarely()
    try:
        machine.require_supported()
        with load.naming_files(Path.cwd(), pulumi.get_stack()):
            return await _connect()
    except ConnectError as error:
        raise pulumi.RunError(str(error)) from None


async def _connect() -> Json:
    config = _config()
    threading.Thread(target=_warm_up, args=(config,), daemon=True).start()
    # A program is not given its own state, but it may refer to its own stack.
    previous = await pulumi.StackReference("previous-run", stack_name()).outputs.future() or {}

    staging = Staging(Path.cwd(), pulumi.get_stack(), config)
    previewing = pulumi.runtime.is_dry_run() and not journal.rehearsing()
    with ThreadPoolExecutor(1) as pool:  # Ends before this run has pending operations of its own.
        advice = pool.submit(_after_killed_run, stack_name())
        assessment = preflight.run(config, previous, staging, previewing=previewing)
    if advice.result():
        pulumi.warn(advice.result())
    gate.report(assessment.findings)

    connection = ClusterConnection("airm", config, plan=assessment)
    reused = [f"{PARTS[key].title} from {found.owner}" for key, found in assessment.decisions.items() if found.reused]
    if reused:
        pulumi.info(f"Reusing {', '.join(reused)}.")
    return connection.outputs


def _config() -> StackConfig:
    # pulumi.Config cannot list keys, and an unknown one must be an error.
    values = runtime_config.get_config_env() | runtime_config.CONFIG.get()
    secret = [key for key in values if runtime_config.is_config_secret(key)]
    config = preflight.from_pulumi(Path.cwd(), pulumi.get_stack(), values, secret)
    if config.organization and config.organization.lower() != pulumi.get_organization().lower():
        wanted = config.qualified(pulumi.get_stack())
        raise ConnectError(f"This is stack {stack_name()}, but its file is for {wanted}. Pass `--stack {wanted}`.")
    return config


def _after_killed_run(stack: str) -> str:
    with suppress(ConnectError):  # Advice is not worth a failed run.
        return "" if pulumi.runtime.is_dry_run() else interrupted.advice(Path.cwd(), stack)
    return ""


def _warm_up(site: Site) -> None:
    """Have the API server build the schema that the provider starts by reading. After a new CRD that takes seconds."""
    with suppress(ConnectError):  # Preflight reports a cluster that does not answer.
        Api.of(site).touch("/openapi/v2", "application/com.github.proto-openapi.spec.v2@v1.0+protobuf")
