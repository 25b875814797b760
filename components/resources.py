"""The resources behind our dynamic providers."""

import pulumi
from pulumi import dynamic

from airm_connect.providers import inputs
from airm_connect.providers.claim import ClaimProvider
from airm_connect.providers.crds import CrdBundleProvider
from airm_connect.providers.namespace import NamespaceProvider
from airm_connect.providers.ownership import OwnershipProvider
from airm_connect.providers.registration import HeartbeatProvider, RegistrationProvider
from airm_connect.providers.removal import GuardProvider
from airm_connect.providers.seal import SealProvider
from airm_connect.providers.webhook import WebhookProvider


class Claim(dynamic.Resource, module="airm-connect", name="Claim"):
    token: pulumi.Output[str]
    clusterUid: pulumi.Output[str]

    def __init__(self, name: str, given: inputs.ClaimInputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(ClaimProvider(), name, given.props() | {"token": None, "clusterUid": None}, opts)


class Seal(dynamic.Resource, module="airm-connect", name="Seal"):
    def __init__(self, name: str, given: inputs.SealInputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(SealProvider(), name, given.props(), opts)


class Guard(dynamic.Resource, module="airm-connect", name="Guard"):
    def __init__(self, name: str, given: inputs.GuardInputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(GuardProvider(), name, given.props(), opts)


class Ownership(dynamic.Resource, module="airm-connect", name="Ownership"):
    def __init__(self, name: str, given: inputs.OwnershipInputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(OwnershipProvider(), name, given.props(), opts)


class Namespace(dynamic.Resource, module="airm-connect", name="Namespace"):
    def __init__(self, name: str, given: inputs.NamespaceInputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(NamespaceProvider(), name, given.props(), opts)


class CrdBundle(dynamic.Resource, module="airm-connect", name="CrdBundle"):
    names: pulumi.Output[list[str]]

    def __init__(self, name: str, given: inputs.BundleInputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(CrdBundleProvider(), name, given.props() | {"names": None}, opts)


class Registration(dynamic.Resource, module="airm-connect", name="Registration"):
    clusterId: pulumi.Output[str]

    def __init__(self, name: str, given: inputs.RegistrationInputs, opts: pulumi.ResourceOptions) -> None:
        outputs = dict.fromkeys(("clusterId", "clusterSecret", "clusterUid"))
        secret = pulumi.ResourceOptions(additional_secret_outputs=["clusterSecret"])
        super().__init__(RegistrationProvider(), name, given.props() | outputs, opts.merge(secret))


class Heartbeat(dynamic.Resource, module="airm-connect", name="Heartbeat"):
    def __init__(self, name: str, given: inputs.HeartbeatInputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(HeartbeatProvider(), name, given.props(), opts)


class Webhook(dynamic.Resource, module="airm-connect", name="Webhook"):
    def __init__(self, name: str, given: inputs.WebhookInputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(WebhookProvider(), name, given.props(), opts)
