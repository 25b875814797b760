"""Every part's install for a stack, and the passes that apply to all of them."""

from dataclasses import replace
from typing import TYPE_CHECKING

from airm_connect.config.settings import Site
from airm_connect.kube import patches
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit import image_mirror
from airm_connect.parts.kit.context import Context
from airm_connect.parts.kit.decision import as_configured
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.record import Facts
from airm_connect.parts.registry import EVERY_PART, PARTS

if TYPE_CHECKING:
    from airm_connect.config.models import StackConfig


def on_empty_cluster(config: "StackConfig") -> Context:
    return Context(
        config, {key: as_configured(part, config.components.of(part)) for key, part in PARTS.items()}, Facts()
    )


def of(context: Context) -> tuple[Install, ...]:
    return finished(context.config, *(part.install(context) for part in EVERY_PART))


def finished(site: Site, *installs: Install) -> tuple[Install, ...]:
    """Those that are not left out, after every pass."""
    return tuple(_mirrored(_patched(install), site) for install in installs if not install.left_out)


def _patched(install: Install) -> Install:
    """Before the mirror, which then moves a patch's images too. The post-renderer patches a chart's objects."""

    def each(objects: tuple[Json, ...]) -> tuple[Json, ...]:
        return tuple(patches.apply(obj, install.patches) for obj in objects)

    before, chain, after, last, kept = map(
        each, (install.before, install.chain, install.after, install.last, install.kept)
    )
    return replace(install, before=before, chain=chain, after=after, last=last, kept=kept)


def _mirrored(install: Install, site: Site) -> Install:
    """The post-renderer moves a chart's images, and this those of our own objects."""
    mirror = image_mirror.mirror_for(site, install.part.name)
    if not (mirror and (install.controller or install.after)):
        return install
    install = replace(
        install,
        before=(*install.before, *image_mirror.pull_secrets(site, mirror, install.namespace)),
        after=tuple(map(mirror.apply, install.after)),
        last=tuple(map(mirror.apply, install.last)),
        image_mirror=mirror,
    )
    return install.part.mirrored(install, mirror, site)
