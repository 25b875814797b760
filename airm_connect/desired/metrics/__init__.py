"""From the exporters to the store. `pipeline` says what to scrape and where to send it; each forwarder words that."""

from collections.abc import Callable, Sequence

from airm_connect.config import metrics_rules
from airm_connect.config.fields import Encrypted
from airm_connect.config.metrics import Metrics, MetricsSecrets
from airm_connect.config.models import Site, StackConfig
from airm_connect.desired import image_mirror
from airm_connect.desired.metrics import alloy, built_in, opentelemetry, pod_monitor, prometheus, vector, workload
from airm_connect.desired.metrics.pipeline import Exporters, Pipeline, Program
from airm_connect.desired.namespaces import PodSecurity
from airm_connect.errors import ConfigError
from airm_connect.manifests import Json

POD_SECURITY: PodSecurity = "restricted"

_PROGRAMS: dict[str, Callable[[Pipeline], Sequence[Program]]] = {
    "prometheus-agent": prometheus.programs,
    "opentelemetry": opentelemetry.programs,
    "alloy": alloy.programs,
    "vector": vector.programs,
}


def objects(metrics: Metrics, secrets: MetricsSecrets, site: Site, exporters: Exporters) -> list[Json]:
    """The forwarder's, and the built-in store's."""
    if problems := list(metrics_rules.problems(metrics, secrets)):
        raise ConfigError(problems)
    pipeline = Pipeline(metrics, secrets, exporters)
    found = built_in.objects(metrics, secrets) if metrics.store == "built-in" else []
    if metrics.runs_forwarder:
        found += workload.objects(pipeline, _PROGRAMS[metrics.forwarder](pipeline), site)
    if found and (mirror := image_mirror.mirror_for(site, workload.NAME)):
        found = [*image_mirror.pull_secrets(site, mirror, metrics.namespace), *map(mirror.apply, found)]
    return [*found, pod_monitor.pod_monitor(pipeline)] if metrics.forwarder == "pod-monitor" else found


def with_any_password(config: StackConfig) -> MetricsSecrets:
    """For those who need the objects but not their secrets: the built-in store's may be a generated one."""
    generated = config.metrics.store == "built-in" and not config.metrics_password
    return config.model_copy(update={"metrics_password": Encrypted()}) if generated else config
