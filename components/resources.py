"""The resources behind our dynamic providers, and our own objects as typed resources."""

import importlib
from typing import Any

import pulumi
import pulumi_kubernetes as k8s
from pulumi import dynamic
from pydantic.alias_generators import to_snake

from airm_connect.manifests import Json, map_secrets
from airm_connect.providers.claim import ClaimProvider
from airm_connect.providers.crds import CrdBundleProvider
from airm_connect.providers.namespace import NamespaceProvider
from airm_connect.providers.ownership import OwnershipProvider


class Claim(dynamic.Resource, module="airm-connect", name="Claim"):
    token: pulumi.Output[str]
    clusterUid: pulumi.Output[str]

    def __init__(self, name: str, props: Json, opts: pulumi.ResourceOptions) -> None:
        super().__init__(ClaimProvider(), name, props | {"token": None, "clusterUid": None}, opts)


class Ownership(dynamic.Resource, module="airm-connect", name="Ownership"):
    def __init__(self, name: str, props: Json, opts: pulumi.ResourceOptions) -> None:
        super().__init__(OwnershipProvider(), name, props, opts)


class Namespace(dynamic.Resource, module="airm-connect", name="Namespace"):
    def __init__(self, name: str, props: Json, opts: pulumi.ResourceOptions) -> None:
        super().__init__(NamespaceProvider(), name, props, opts)


class CrdBundle(dynamic.Resource, module="airm-connect", name="CrdBundle"):
    def __init__(self, name: str, props: Json, opts: pulumi.ResourceOptions) -> None:
        super().__init__(CrdBundleProvider(), name, props, opts)


def as_input(data: object) -> Any:
    return map_secrets(data, lambda secret: pulumi.Output.secret(secret.get_secret_value()))


def declare_object(name: str, obj: Json, opts: pulumi.ResourceOptions) -> pulumi.CustomResource:
    group, _, version = obj["apiVersion"].rpartition("/")
    body = {to_snake(key): value for key, value in as_input(obj).items()}
    if "." in group and not group.endswith(".k8s.io"):
        # Not yaml.v2, which fails a preview while the CRD is still missing.
        return k8s.apiextensions.CustomResource(name, opts=opts, **body)
    module = importlib.import_module(f"pulumi_kubernetes.{group.partition('.')[0] or 'core'}.{version}")
    resource: pulumi.CustomResource = getattr(module, obj["kind"])(name, opts=opts, **body)
    return resource
