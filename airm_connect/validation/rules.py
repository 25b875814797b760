"""Rules that span several keys, and advice on what is allowed but suspect. Each part adds its own."""

from collections.abc import Collection, Iterator

from airm_connect.charts.sources import Chart
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import PartSettings
from airm_connect.errors import Problem
from airm_connect.kube.manifests import dig, leaves
from airm_connect.parts.kit.part import Part
from airm_connect.parts.registry import EVERY_PART, PARTS
from airm_connect.validation import profiles


def problems(config: StackConfig, parts: Collection[Part] = EVERY_PART) -> Iterator[Problem]:
    yield from _mirror_problems(config)
    for part in parts:
        yield from part.checks.config(config)
    for part in parts:
        if part.from_upstream:
            yield from _settings_problems(part, config.components.of(part))
            yield from _second_replica_problems(part, config)


def _settings_problems(part: Part, settings: PartSettings) -> Iterator[Problem]:
    key = f"components.{part.key}"
    installed = settings.mode != "external"
    if installed and not isinstance(part.controller, Chart):
        if settings.values:
            yield Problem(f"{key}.values", f"{part.title} has no Helm chart. Remove the values")
        if settings.release:
            yield Problem(f"{key}.release", f"{part.title} has no Helm release. Remove the key")
        if settings.namespace not in (None, part.namespace):
            yield Problem(f"{key}.namespace", f"is fixed by {part.title}'s manifest. Remove it")
    for path, reason in part.reserved.items():
        if dig(settings.values, *path.split(".")) is not None:
            yield Problem(f"{key}.values.{path}", f"cannot be overridden: {reason}. Remove it")
    if installed and part.unsupported and part.unsupported.covers(part.version(settings.version)):
        yield Problem(f"{key}.version", part.unsupported.reason)


def _second_replica_problems(part: Part, config: StackConfig) -> Iterator[Problem]:
    if not config.policy.high_availability:
        return
    for path, value in leaves(part.pods.values_when_doubled):
        if value is True and dig(config.components.of(part).values, *path) is False:
            message = "must stay on with policy.highAvailability, or both replicas would act. Remove it"
            yield Problem(f"components.{part.key}.values.{'.'.join(path)}", message)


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


def warnings(config: StackConfig, parts: Collection[Part] = EVERY_PART) -> Iterator[Problem]:
    if config.http_proxy and not config.https_proxy:
        yield Problem("httpsProxy", "is not set, so HTTPS does not go through httpProxy")
    yield from _overridden_versions(config)
    for part in parts:
        yield from part.checks.config_warnings(config)
    for part in PARTS.values():
        settings = config.components.of(part)
        version = part.version(settings.version)
        if settings.mode != "external" and version not in part.versions:
            message = f"has not been qualified, unlike {' and '.join(part.versions)}"
            if version in part.unseen:
                message += f". AMD's installer pins {version}, but its chart was not seen, so nothing was tested on it"
            yield Problem(f"components.{part.key}.version", message)


def _overridden_versions(config: StackConfig) -> Iterator[Problem]:
    """Name each part that does not get its profile's version, and so is left behind when the fleet moves."""
    for part in PARTS.values():
        settings = config.components.of(part)
        in_profile = profiles.version_from(config, part.key)
        if not in_profile or settings.mode == "external":
            continue
        version, origin = in_profile
        wanted, used = part.version(version), part.version(settings.version)
        path = f"components.{part.key}.version"
        if wanted != used:
            yield Problem(
                path,
                f"is {used}, as the stack's own file overrides {wanted} from {origin}. To follow the profile, run "
                f"`pulumi config rm --path {path}`. To stay, move the version to a profile that is last in `extends`",
            )
