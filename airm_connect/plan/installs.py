"""Every part's install for a stack, and the passes that apply to all of them."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from airm_connect.config.models import StackConfig
from airm_connect.config.settings import Site
from airm_connect.errors import ConfigError
from airm_connect.kube import patches, workloads
from airm_connect.kube.manifests import Json, digest, map_secrets, merge, secrets_in
from airm_connect.parts.kit import image_mirror, policy, proxy
from airm_connect.parts.kit.context import InstallContext
from airm_connect.parts.kit.decision import as_configured
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.record import Facts
from airm_connect.parts.registry import EVERY_PART, PARTS
from airm_connect.plan import network


def on_empty_cluster(config: StackConfig) -> InstallContext:
    return InstallContext(
        config, {key: as_configured(part, config.components.of(part)) for key, part in PARTS.items()}, Facts()
    )


def of(context: InstallContext) -> tuple[Install, ...]:
    wanted = (part.install(context) for part in EVERY_PART)
    installs = finished(context.config, *wanted, api_ports=context.facts.api_ports)
    return tuple(map(_without_secrets, installs)) if context.facts.exported else installs


def finished(site: Site, *installs: Install, api_ports: Collection[int] = ()) -> tuple[Install, ...]:
    """Those that are not left out, after every pass. The post-renderer makes the same passes over a chart's objects.

    The mirror follows the patches, to move their images too. The policy is last, to reach what the others add.
    """
    wanted = [install for install in installs if not install.left_out]
    if problems := [problem for install in wanted for problem in proxy.overrides(install, site)]:
        raise ConfigError(problems)
    proxied = (replace(install, before=(*install.before, *proxy.secrets_for(install, site))) for install in wanted)
    patched = (install.mapped(partial(patches.apply, patches=install.patches)) for install in proxied)
    return tuple(_governed(_mirrored(install, site), site, api_ports) for install in patched)


def _without_secrets(install: Install) -> Install:
    """The digest of a secret, which restarts a pod, becomes that of whatever else the part's Secrets hold."""
    secrets = [obj for obj in install.objects if obj["kind"] == "Secret"]
    supplied, stand_in = tuple(filter(secrets_in, secrets)), digest(secrets)

    def public(obj: Json) -> Json:
        annotations = workloads.pod_annotations(obj)
        if not secrets_in(annotations):
            return obj
        return merge(obj, workloads.annotating_pods(map_secrets(annotations, lambda _: stand_in)))

    before, chain = (tuple(obj for obj in each if obj not in supplied) for each in (install.before, install.chain))
    restarts = install.restarts and public(install.restarts)
    return replace(install, before=before, chain=chain, restarts=restarts, supplied=supplied, password="").mapped(
        public
    )


def _governed(install: Install, site: Site, api_ports: Collection[int]) -> Install:
    if not site.policy.is_set:
        return install
    part = install.part
    rules = policy.rules_for(site.policy, part.name, part.doubles)
    if site.policy.network_policies:
        policies = network.policies(install, network.table(install, site, api_ports))
        install = replace(install, before=(*install.before, *policies))
    if site.policy.high_availability:
        install = replace(install, our_values=merge(install.our_values, part.when_doubled))
    return part.governed(replace(install.mapped(rules.to_object), rules=rules), rules)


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
