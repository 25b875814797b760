import itertools
from collections.abc import Callable

import pulumi
import pulumi_random
from pydantic import SecretStr

from airm_connect.catalog import parts
from airm_connect.config.metrics import Metrics, MetricsSecrets
from airm_connect.desired import metrics
from airm_connect.desired.metrics.pipeline import Exporters, ExporterSet
from airm_connect.manifests import Json, map_secrets, secrets_in

from .base import Component, Resources
from .cluster import Cluster

_NO_SECRETS = MetricsSecrets()
_WORKLOADS = ("Deployment", "DaemonSet", "StatefulSet")


class MetricsForwarding(Component):
    """Scrapes every exporter pod once, and writes the samples to the store that AIRM reads."""

    generated_password: pulumi.Output[str] | None = None
    """The built-in store's, if `secrets` gives none."""

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        *,
        settings: Metrics,
        secrets: MetricsSecrets = _NO_SECRETS,
        exporter_namespace: str = str(parts.GPU_OPERATOR.namespace),
        exporter_sets: tuple[ExporterSet, ...] = (ExporterSet(),),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, cluster, opts)

        def build(password: SecretStr | None) -> list[Json]:
            given = secrets.model_copy(update={"metrics_password": password})
            return metrics.objects(settings, given, cluster.site, Exporters(exporter_namespace, exporter_sets))

        if settings.store == "built-in" and not secrets.metrics_password:
            password = pulumi_random.RandomPassword(
                self._named("metrics-store"), length=40, special=False, opts=self._after([])
            )
            self.generated_password = password.result
            objects = _with_password(build, password.result)
        else:
            objects = build(secrets.metrics_password)
        if objects:
            # The role lives beside the exporter, and need not wait for the GPU Operator.
            ready: Resources = [self._namespace("exporter", exporter_namespace, "privileged")]
            if settings.needs_namespace:
                ready.append(self._namespace("metrics", settings.namespace, metrics.POD_SECURITY))
            ready = self._objects((obj for obj in objects if obj["kind"] not in _WORKLOADS), ready)
            self._objects((obj for obj in objects if obj["kind"] in _WORKLOADS), ready)
        self.register_outputs({})


def _with_password(build: Callable[[SecretStr], list[Json]], password: pulumi.Output[str]) -> list[Json]:
    """The objects' shape does not depend on the password. So build it now, and each secret in it once that is known."""
    known = password.apply(lambda text: secrets_in(build(SecretStr(text))))
    positions = itertools.count()

    def deferred(_: SecretStr) -> pulumi.Output[str]:
        position = next(positions)
        text: pulumi.Input[str] = known.apply(lambda secrets: secrets[position].get_secret_value())
        return pulumi.Output.secret(text)

    objects: list[Json] = map_secrets(build(SecretStr("unknown")), deferred)
    return objects
