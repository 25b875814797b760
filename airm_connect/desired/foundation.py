"""cert-manager and External Secrets Operator."""

from airm_connect.catalog import parts
from airm_connect.config.models import PartSettings, Site
from airm_connect.desired import pods, proxy
from airm_connect.desired.install import Install, namespace_of
from airm_connect.manifests import Json, present
from airm_connect.postrender import KEEP


def cert_manager(settings: PartSettings, site: Site) -> Install:
    values = {"crds": {"enabled": True, "keep": True}}
    return _behind_proxy(parts.CERT_MANAGER, settings, site, values, ("volumes", "volumeMounts"))


def external_secrets(settings: PartSettings, site: Site) -> Install:
    # The charts name oci.external-secrets.io, which the project has retired.
    image = {"image": {"repository": "ghcr.io/external-secrets/external-secrets"}}
    values = {"crds": {"annotations": KEEP}, **image, "webhook": image, "certController": image}
    return _behind_proxy(parts.EXTERNAL_SECRETS, settings, site, values, ("extraVolumes", "extraVolumeMounts"))


def _behind_proxy(
    part: parts.Part, settings: PartSettings, site: Site, values: Json, volume_keys: tuple[str, str]
) -> Install:
    """Only the controller calls out; webhooks and injectors talk to the API server alone."""
    trust = proxy.trust(site, part.name, namespace_of(part, settings))
    volumes = dict(zip(volume_keys, (list(trust.volumes), list(trust.mounts)), strict=True))
    extra = present(extraEnv=pods.env(proxy.environment(site) | (trust.variables or {})), **volumes)
    return Install(part, settings, values | extra, before=trust.objects)
