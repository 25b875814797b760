"""The resources behind our dynamic providers."""

import pulumi
from pulumi import dynamic

from airm_connect.providers import inputs
from airm_connect.providers.claim import ClaimProvider
from airm_connect.providers.crds import CrdBundleProvider
from airm_connect.providers.namespace import NamespaceProvider
from airm_connect.providers.ownership import OwnershipProvider
from airm_connect.providers.seal import SealProvider
from airm_connect.providers.vacancy import VacancyProvider


class Claim(dynamic.Resource, module="airm-connect", name="Claim"):
    token: pulumi.Output[str]
    clusterUid: pulumi.Output[str]

    def __init__(self, name: str, given: inputs.ClaimInputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(ClaimProvider(), name, given.props() | {"token": None, "clusterUid": None}, opts)


class Seal(dynamic.Resource, module="airm-connect", name="Seal"):
    def __init__(self, name: str, given: inputs.SealInputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(SealProvider(), name, given.props(), opts)


class Ownership(dynamic.Resource, module="airm-connect", name="Ownership"):
    def __init__(self, name: str, given: inputs.OwnershipInputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(OwnershipProvider(), name, given.props(), opts)


class Vacancy(dynamic.Resource, module="airm-connect", name="Vacancy"):
    def __init__(self, name: str, given: inputs.VacancyInputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(VacancyProvider(), name, given.props(), opts)


class Namespace(dynamic.Resource, module="airm-connect", name="Namespace"):
    def __init__(self, name: str, given: inputs.NamespaceInputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(NamespaceProvider(), name, given.props(), opts)


class CrdBundle(dynamic.Resource, module="airm-connect", name="CrdBundle"):
    names: pulumi.Output[list[str]]

    def __init__(self, name: str, given: inputs.BundleInputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(CrdBundleProvider(), name, given.props() | {"names": None}, opts)
