"""Every object that a stack installs, from its config and its charts alone."""

from collections.abc import Collection, Iterator

from airm_connect.catalog import parts
from airm_connect.charts import contents
from airm_connect.charts.staging import Staging
from airm_connect.config.models import StackConfig
from airm_connect.desired import metrics, stack
from airm_connect.desired.install import Install
from airm_connect.desired.namespaces import namespace_object
from airm_connect.manifests import Json, masked


def objects(config: StackConfig, staging: Staging, leave_out: Collection[str] = ()) -> Iterator[Json]:
    """In an order that could be applied, with secrets masked. Parts in `leave_out` give only their namespace."""
    installs = stack.installs(config)
    wanted = [install for install in installs if install.part.key not in leave_out]
    staging.stage_all(wanted)
    forwarder = metrics.objects(config.metrics, metrics.with_any_password(config), config, stack.exporters(config))

    namespaces: dict[str, Json] = {}
    if config.metrics.needs_namespace:
        namespaces[config.metrics.namespace] = namespace_object(config.metrics.namespace, metrics.POD_SECURITY)
    # Parts that share a namespace get the most permissive of their levels.
    for install in sorted(installs, key=lambda install: install.pod_security == "privileged"):
        if install.namespace:
            namespaces[install.namespace] = namespace_object(install.namespace, install.pod_security)
    yield from namespaces.values()
    for install in wanted:
        yield from _part_objects(staging.fitted(install), staging)
    if runtime_config := stack.runtime_config(config):
        yield runtime_config
    yield from masked(forwarder)


def _part_objects(install: Install, staging: Staging) -> Iterator[Json]:
    part = install.part
    if part.crds:
        path = staging.project / staging.stage(part.crds, install.version)
        yield from contents.crds(path, install.namespace, install.skipped_crd_groups)
    yield from masked((*install.before, *install.chain))
    if part.controller:
        path = staging.project / staging.stage(part.controller, install.version)
        yield from contents.controller(path, install)
        if isinstance(part.controller, parts.Chart):
            yield from contents.hooks(path, install)
    yield from masked((*install.after, *install.last))
