"""cert-manager and External Secrets Operator."""

from airm_connect.catalog import parts
from airm_connect.config.models import PartSettings
from airm_connect.desired.install import Install
from airm_connect.postrender import KEEP


def cert_manager(settings: PartSettings) -> Install:
    return Install(parts.CERT_MANAGER, settings, {"crds": {"enabled": True, "keep": True}})


def external_secrets(settings: PartSettings) -> Install:
    return Install(parts.EXTERNAL_SECRETS, settings, {"crds": {"annotations": KEEP}})
