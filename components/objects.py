"""Kubernetes objects as resources."""

import importlib.metadata
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import pulumi

from airm_connect.kube import free_text
from airm_connect.kube.manifests import Json, label_of, map_secrets, merge, name_of
from airm_connect.parts.kit.install import Handling
from airm_connect.plan import annotations

FORCE = {"pulumi.com/patchForce": "true"}
"""The annotation that overrides others' edits. Preflight has made sure that the object is ours."""
_SDK_VERSION = importlib.metadata.version("pulumi-kubernetes")
_RESTORED = "airm-connect/restored-at"
_OWN_ANNOTATIONS = ("pulumi.com/", "airm-connect/")
_LIVE_FIELDS = ("metadata", "spec", "status", "data", "binaryData")
RESTORED_PATH = f'metadata.annotations["{_RESTORED}"]'


def restored_now() -> Json:
    """Return an annotation that is new at each run."""
    return {_RESTORED: f"{datetime.now(UTC):%FT%TZ}"}


def as_input(data: object) -> Any:
    return map_secrets(data, lambda secret: pulumi.Output.secret(secret.get_secret_value()))


def declare_object(name: str, obj: Json, opts: pulumi.ResourceOptions, *, gone: bool = False) -> pulumi.CustomResource:
    """Declare an object. One that is `gone` from the cluster is made again, although the state may still hold it."""
    if gone:  # Pulumi compares inputs, and cannot update what is not there. So a new input replaces the object.
        obj = merge(obj, {"metadata": {"annotations": restored_now()}})
        opts = opts.merge(pulumi.ResourceOptions(replace_on_changes=[RESTORED_PATH], delete_before_replace=True))
    else:
        opts = opts.merge(pulumi.ResourceOptions(ignore_changes=[RESTORED_PATH]))
    body = as_input(merge(obj, {"metadata": {"annotations": FORCE}}))
    if obj["kind"] == "Secret":
        body |= {key: pulumi.Output.secret(body[key]) for key in ("data", "stringData") if key in body}
    return resource(name, body, opts)


def resource(name: str, body: Json, opts: pulumi.ResourceOptions, suffix: str = "") -> pulumi.CustomResource:
    """Declare a resource of the Kubernetes provider by its type.

    The SDK's typed classes take a second to import, and yaml.v2 cannot preview an object without its CRD.
    """
    api_version = body["apiVersion"] if "/" in body["apiVersion"] else f"core/{body['apiVersion']}"
    # The outputs are the live object, with whatever anyone has added to it.
    live = sorted({*_LIVE_FIELDS, *body} - {"apiVersion", "kind"})
    opts = opts.merge(pulumi.ResourceOptions(version=_SDK_VERSION, additional_secret_outputs=live))
    return pulumi.CustomResource(f"kubernetes:{api_version}:{body['kind']}{suffix}", name, _guarded(body), opts)


def _guarded(data: Any, keys: free_text.Keys = ()) -> Any:
    """Make each field that takes free text a secret, because a refresh copies its live value into the inputs."""
    if isinstance(data, dict):
        return {key: _guarded(value, (*keys, key)) for key, value in data.items()}
    if keys[:2] == ("metadata", "annotations") and keys[-1].startswith(_OWN_ANNOTATIONS):
        return data
    takes_text: list[bool] = []
    # A list is one secret, as the provider would make it anyway.
    free_text.mapped(data, lambda _, inner: takes_text.append(free_text.may_be_at(inner)), keys)
    return pulumi.Output.secret(data) if any(takes_text) else data


class ObjectGroup(pulumi.ComponentResource):
    """A manifest's objects. Not yaml.v2, which fails a preview that cannot reach the cluster."""

    def __init__(
        self,
        name: str,
        objects: Iterable[Json],
        parent: pulumi.Resource,
        for_objects: pulumi.ResourceOptions,
        missing: Collection[str] = (),
    ) -> None:
        alias = pulumi.Alias(type_="kubernetes:yaml/v2:ConfigGroup")
        super().__init__(
            "airm-connect:index:ObjectGroup", name, None, pulumi.ResourceOptions(parent=parent, aliases=[alias])
        )
        self.objects: list[pulumi.Resource] = []
        earlier: list[pulumi.Resource] = []
        for _, wave in groupby(sorted(objects, key=_wave), _wave):
            options = for_objects.merge(pulumi.ResourceOptions(parent=self, depends_on=earlier))
            earlier = []
            for obj in wave:
                # The provider would watch a Service for ten seconds. As in Helm, its Deployment's readiness will do.
                body = annotations.applied(obj, Handling("never"), 0) if obj["kind"] == "Service" else obj
                earlier.append(declare_object(f"{name}:{name_of(obj)}", body, options, gone=label_of(obj) in missing))
            self.objects += earlier
        self.register_outputs({})


def _wave(obj: Json) -> int:
    """Put first what pods need, then the pods, and then the webhooks that those serve."""
    if obj["kind"].endswith("WebhookConfiguration"):
        return 2
    return 1 if obj["kind"] in ("Deployment", "Service") else 0
