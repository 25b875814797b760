"""Rules that span several keys, and advice on what is allowed but suspect."""

import re
from collections.abc import Iterator

from airm_connect.catalog import parts, versions
from airm_connect.config import fields, gpu_rules, metrics_rules, secret_store
from airm_connect.config.models import PartSettings, StackConfig
from airm_connect.errors import Problem
from airm_connect.manifests import dig


def problems(config: StackConfig) -> Iterator[Problem]:
    if config.rabbitmq_port and config.broker.port != config.rabbitmq_port:
        yield Problem("rabbitmqPort", "differs from the port in rabbitmqHost. Keep one of the two")
    for key, value in (("rabbitmqUsername", config.rabbitmq_username), ("rabbitmqPassword", config.rabbitmq_password)):
        if config.secret_store and value:
            yield Problem(key, f"comes from secretStore. Run `pulumi config rm {key}`, or remove secretStore")
        elif not (config.secret_store or value or config.components.agent.mode == "external"):
            yield Problem(key, f"is required. Run `pulumi config set --secret {key}`, and paste it from AIRM")
    yield from secret_store.problems(config.secret_store, config)
    yield from metrics_rules.problems(config.metrics, config)
    yield from _mirror_problems(config)
    operator = config.components.gpu_operator
    yield from gpu_rules.problems(config.gpu, parts.GPU_OPERATOR.version(operator.version))
    aim, agent = config.components.aim_engine, config.components.agent
    watches_v1alpha1 = not versions.older(parts.AGENT.versions[0], parts.AGENT.version(agent.version))
    if aim.mode != "external" and watches_v1alpha1 and versions.older("0.2.7", aim.version):
        yield Problem(
            "components.aimEngine.version",
            "no longer serves AIMService v1alpha1, which the agent watches. Use 0.2.7 or earlier",
        )
    for part in parts.PARTS.values():
        yield from part_problems(part, config.components.of(part))


def _mirror_problems(config: StackConfig) -> Iterator[Problem]:
    for key, username, password, usable in (
        (
            "chartMirror",
            config.chart_mirror_username,
            config.chart_mirror_password,
            (config.chart_mirror or "").startswith("oci://"),
        ),
        ("imageMirror", config.image_mirror_username, config.image_mirror_password, config.image_mirror),
    ):
        if bool(username) != bool(password):
            yield Problem(f"{key}{'Password' if username else 'Username'}", "is the other half of the login. Set it")
        elif username and not usable:
            yield Problem(f"{key}Username", f"is for a registry. Set {key} to one, or remove the login")


def part_problems(part: parts.Part, settings: PartSettings) -> Iterator[Problem]:
    key = f"components.{part.key}"
    if not isinstance(part.controller, parts.Chart) and settings.mode != "external":
        if settings.values:
            yield Problem(f"{key}.values", f"{part.title} has no Helm chart. Remove the values")
        if settings.namespace not in (None, part.namespace):
            yield Problem(f"{key}.namespace", f"is fixed by {part.title}'s manifest. Remove it")
    for path, reason in part.reserved.items():
        if dig(settings.values, *path.split(".")) is not None:
            yield Problem(f"{key}.values.{path}", f"cannot be overridden: {reason}. Remove it")
    if settings.mode == "external":
        return
    version = part.version(settings.version)
    if part is parts.AGENT and versions.older(version, "1.1"):
        yield Problem(
            f"{key}.version",
            f"this chart ignores clusterName and reports as demo-cluster. Use {part.versions[0]} or later",
        )
    if part is parts.KSERVE and not versions.older(version, "0.17"):
        yield Problem(f"{key}.version", "from 0.17 KServe comes in other charts. Use 0.16, or install it yourself")


def warnings(config: StackConfig) -> Iterator[Problem]:
    if config.cluster_name.lower() == "demo-cluster":
        yield Problem("clusterName", "is what AIRM's own cluster is called by default, and a name must be unique")
    if fields.is_loopback(config.broker.host):
        yield Problem("rabbitmqHost", "is a loopback address, which inside a pod is the pod itself")
    password = config.rabbitmq_password
    readable = password and not isinstance(password, fields.Encrypted)
    if password and readable and not re.fullmatch(r"[0-9a-f]{64}", password.get_secret_value()):
        yield Problem("rabbitmqPassword", "is not the 64 hex digits that AIRM issues: check that all of it was copied")
    if config.http_proxy and not config.https_proxy:
        yield Problem("httpsProxy", "is not set, so HTTPS does not go through httpProxy")
    if config.proxy_ca and config.gpu.driver.source == "build":
        yield Problem("proxyCa", "cannot reach the driver build: exempt its hosts from interception, or precompile")
    yield from gpu_rules.warnings(config.gpu)
    yield from metrics_rules.warnings(config.metrics, config)
    for part in parts.PARTS.values():
        settings = config.components.of(part)
        if settings.mode != "external" and part.version(settings.version) not in part.versions:
            qualified = " and ".join(part.versions)
            yield Problem(f"components.{part.key}.version", f"has not been qualified, unlike {qualified}")
