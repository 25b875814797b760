"""Rules that span several keys, and advice on what is allowed but suspect. Each part adds its own."""

from collections.abc import Iterator

from airm_connect.config import profiles
from airm_connect.config.models import StackConfig
from airm_connect.errors import Problem
from airm_connect.kube.manifests import dig, leaves
from airm_connect.parts.registry import EVERY_PART, PARTS


def problems(config: StackConfig) -> Iterator[Problem]:
    yield from _mirror_problems(config)
    for part in EVERY_PART:
        yield from part.config_problems(config)
    for part in PARTS.values():
        yield from part.settings_problems(config.components.of(part))
        for path, value in leaves(part.when_doubled) if config.policy.high_availability else ():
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


def warnings(config: StackConfig) -> Iterator[Problem]:
    if config.http_proxy and not config.https_proxy:
        yield Problem("httpsProxy", "is not set, so HTTPS does not go through httpProxy")
    yield from _overridden_versions(config)
    for part in EVERY_PART:
        yield from part.config_warnings(config)
    for part in PARTS.values():
        settings = config.components.of(part)
        if settings.mode != "external" and part.version(settings.version) not in part.versions:
            qualified = " and ".join(part.versions)
            yield Problem(f"components.{part.key}.version", f"has not been qualified, unlike {qualified}")


def _overridden_versions(config: StackConfig) -> Iterator[Problem]:
    """Name each part that does not get its profile's version, and so is left behind when the fleet moves."""
    for part in PARTS.values():
        settings, in_profile = config.components.of(part), profiles.version_from(config, part.key)
        if not in_profile or settings.mode == "external":
            continue
        version, origin = in_profile
        wanted, used, path = part.version(version), part.version(settings.version), f"components.{part.key}.version"
        if wanted != used:
            yield Problem(
                path,
                f"is {used}, as the stack's own file overrides {wanted} from {origin}. To follow the profile, run "
                f"`pulumi config rm --path {path}`. To stay, move the version to a profile that is last in `extends`",
            )
