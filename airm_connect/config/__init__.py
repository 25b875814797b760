"""The stack's config, as frozen models."""

from importlib import import_module
from typing import TYPE_CHECKING

# The public names load on first use. The models take a fifth of a second, and the providers and Helm's post-renderer,
# which import this package too, need none of them.
if TYPE_CHECKING:
    from airm_connect.config.airm import Airm, AirmSecrets, BrokerTls
    from airm_connect.config.fields import Address
    from airm_connect.config.gpu import (
        DevicePlugin,
        Driver,
        DriverUpgrade,
        Exporter,
        Gpu,
        PartitionGroup,
        PartitionProfile,
        Pool,
        Toleration,
    )
    from airm_connect.config.metrics import BuiltInStore, Metrics, MetricsSecrets
    from airm_connect.config.models import Components, StackConfig
    from airm_connect.config.policy import Policy, Requests
    from airm_connect.config.secret_store import Aws, AwsKeys, Existing, SecretStore, Vault
    from airm_connect.config.settings import Inference, PartSettings, Site
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        modules = (import_module(f"{__name__}.{module}") for module in _MODULES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))


_MODULES = ("airm", "fields", "gpu", "metrics", "models", "policy", "secret_store", "settings")
__all__ = [
    "Address",
    "Airm",
    "AirmSecrets",
    "Aws",
    "AwsKeys",
    "BrokerTls",
    "BuiltInStore",
    "Components",
    "DevicePlugin",
    "Driver",
    "DriverUpgrade",
    "Existing",
    "Exporter",
    "Gpu",
    "Inference",
    "Metrics",
    "MetricsSecrets",
    "PartSettings",
    "PartitionGroup",
    "PartitionProfile",
    "Policy",
    "Pool",
    "Requests",
    "SecretStore",
    "Site",
    "StackConfig",
    "Toleration",
    "Vault",
]
