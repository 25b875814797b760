"""The parts' installs for a stack, and the passes that apply to all of them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from airm_connect.charts import platforms
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import Site
from airm_connect.errors import ConfigError
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, digest, map_secrets, merge, secrets_in
from airm_connect.parts.kit import image_mirror, policy, proxy
from airm_connect.parts.kit.context import InstallContext
from airm_connect.parts.kit.decision import as_configured
from airm_connect.parts.kit.install import Install, Phase
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.record import Facts
from airm_connect.parts.registry import EVERY_PART, PARTS, part_of
from airm_connect.plan import network


def on_empty_cluster(config: StackConfig) -> InstallContext:
    decisions = {key: as_configured(part, config.components.of(part)) for key, part in PARTS.items()}
    # Kubernetes enforces no Pod Security level until a site configures one.
    return InstallContext(config, decisions, Facts(default_pod_security="privileged"))


def of(context: InstallContext, parts: Iterable[Part] = EVERY_PART) -> tuple[Install, ...]:
    """Return the final install of each part that is not left out."""
    given = (part.install(context) if part.install else Install(part, context.settings(part)) for part in parts)
    wanted = [install for install in given if not install.left_out]
    if problems := [problem for install in wanted for problem in proxy.overrides(install, context.config)]:
        raise ConfigError(problems)
    return tuple(_finished(install, context) for install in wanted)


def _finished(install: Install, context: InstallContext) -> Install:
    """Make the passes over our own objects that `Overlay` makes over a chart's, in the same order."""
    site = context.config
    install = install.adding(Phase.BEFORE, proxy.secrets_for(install, site))
    install = install.patched()
    install = replace(install, default_pod_security=context.facts.default_pod_security)
    install = install.privileged() if context.facts.injects_privileges else install
    install = _mirrored(install, site)
    install = _under_policy(install, site, context.facts.api_ports)
    install = _placed(install, context.unplaced(install.part))
    return _without_secrets(install) if context.facts.exported else install


def _mirrored(install: Install, site: Site) -> Install:
    mirror = image_mirror.mirror_for(site, install.part.name)
    if not (mirror and (install.controller or install.in_phase(Phase.AFTER))):
        return install
    install = install.adding(Phase.BEFORE, image_mirror.pull_secrets(site, mirror, install.namespace))
    install = install.mapped(mirror.apply, (Phase.AFTER, Phase.LAST))
    return part_of(install).mirrored(replace(install, image_mirror=mirror), mirror, site)


def _under_policy(install: Install, site: Site, api_ports: tuple[int, ...]) -> Install:
    if not site.policy.is_set:
        return install
    pods = install.part.pods
    # A chart names its main Deployment after the release alone, if the release's name contains the chart's.
    doubled = (*pods.doubled, install.release_name) if install.other_release_name else pods.doubled
    rules = policy.rules_for(site.policy, install.part.name, doubled)
    if site.policy.network_policies:
        install = install.adding(Phase.BEFORE, network.policies(install, network.table(install, site, api_ports)))
    if site.policy.high_availability:
        install = replace(install, our_values=merge(install.our_values, pods.values_when_doubled))
    return replace(install.mapped(rules.to_object), rules=rules)


def _placed(install: Install, unplaced: tuple[str, ...]) -> Install:
    install = install.mapped(partial(platforms.placed, unplaced=unplaced, mirror=install.mirror_prefix))
    if not install.controller:
        return install
    values = install.part.pods.placing_values
    # A stack's values may bring other images, workloads or selectors, which only the post-renderer sees.
    if values is None or install.overlay or install.settings.values or install.settings.adopt or unplaced:
        return replace(install, unplaced=unplaced)
    return replace(install, our_values=merge(install.our_values, values))


def _without_secrets(install: Install) -> Install:
    """Leave the Secrets to the site. A secret's digest, which restarts a pod, becomes that of their plain content."""
    secrets = [obj for obj in install.objects if obj["kind"] == "Secret"]
    supplied = tuple(filter(secrets_in, secrets))
    stand_in = digest(secrets)

    def public(obj: Json) -> Json:
        annotations = workloads.pod_annotations(obj)
        if not secrets_in(annotations):
            return obj
        return merge(obj, workloads.annotating_pods(map_secrets(annotations, lambda _: stand_in)))

    return replace(
        install,
        own=tuple(own for own in install.own if own.body not in supplied),
        restarts=install.restarts and public(install.restarts),
        supplied=supplied,
        password="",
    ).mapped(public)
