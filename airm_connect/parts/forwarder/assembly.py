"""All the objects that the metrics settings call for."""

import itertools
from collections.abc import Callable, Sequence
from functools import cache

from pydantic import SecretStr

from airm_connect.config.settings import Site
from airm_connect.kube.manifests import Json, map_secrets, secrets_in
from airm_connect.parts.forwarder import (
    alloy,
    built_in,
    gpu_use,
    opentelemetry,
    pod_monitor,
    prometheus,
    vector,
    workload,
)
from airm_connect.parts.forwarder.pipeline import Pipeline, Program
from airm_connect.parts.kit.install import LateSecret

_PROGRAMS: dict[str, Callable[[Pipeline], Sequence[Program]]] = {
    "prometheus-agent": prometheus.programs,
    "opentelemetry": opentelemetry.programs,
    "alloy": alloy.programs,
    "vector": vector.programs,
}


def objects(pipeline: Pipeline, site: Site) -> list[Json]:
    metrics = pipeline.metrics
    found = []
    if metrics.store == "built-in":
        found += built_in.objects(metrics, pipeline.secrets)
    if metrics.idle_preemption:
        found += gpu_use.objects(pipeline)
    if metrics.runs_forwarder:
        found += workload.objects(pipeline, _PROGRAMS[metrics.forwarder](pipeline), site)
    if metrics.forwarder == "pod-monitor":
        found += pod_monitor.pod_monitors(pipeline)
    return found


def with_generated_password(build: Callable[[SecretStr], list[Json]]) -> list[Json]:
    """Build the objects now, as their shape does not depend on the password, and each secret once that is known."""
    positions = itertools.count()

    @cache
    def secrets(password: str) -> list[SecretStr]:
        return secrets_in(build(SecretStr(password)))

    def deferred(_: SecretStr) -> LateSecret:
        position = next(positions)
        return LateSecret(lambda password: secrets(password)[position].get_secret_value())

    built: list[Json] = map_secrets(build(SecretStr("unknown")), deferred)
    return built
