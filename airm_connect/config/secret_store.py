"""The `secretStore` key: the agent's credentials from a secret manager, through External Secrets Operator."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import model_validator

from airm_connect.config import fields
from airm_connect.config.base import Model
from airm_connect.config.fields import ANY_CASE, matching
from airm_connect.errors import Problem

# ESO reads a field's name as a GJSON path.
_FieldName = Annotated[str, matching(r"[\w-]+", "must be letters, digits, - or _")]


class Aws(Model):
    region: Annotated[str, matching(r"[a-z]+(-[a-z]+)+-\d", "must be a region, such as eu-north-1")]
    """The region of the secret in AWS Secrets Manager."""
    auth: Annotated[Literal["keys", "irsa", "pod-identity"], ANY_CASE] = "pod-identity"
    """The login to AWS: `awsAccessKeyId` and `awsSecretAccessKey`, a role for a service account of ours, or ESO's own
    identity."""
    role_arn: (
        Annotated[str, matching(r"arn:[\w-]+:iam::\d{12}:role/[\w+=,.@/-]+", "must be an IAM role's ARN")] | None
    ) = None
    """The role to assume. Required for `irsa`."""
    preflight: bool = True
    """Whether to read the secret before an `up`, where there are credentials to do so."""


class Vault(Model):
    server: fields.HttpUrl
    """The address of Vault or OpenBao."""
    role: fields.Text
    """The Kubernetes auth role, bound to service account `airm-secret-store` in the agent's namespace."""
    mount: fields.Text = "secret"
    """The path at which the KV engine is mounted."""
    kv_version: Annotated[Literal["v1", "v2"], ANY_CASE] = "v2"
    """The KV engine's version."""
    auth_mount: fields.Text = "kubernetes"
    """The path at which the Kubernetes auth method is mounted."""
    namespace: fields.Text | None = None
    """The Vault namespace."""
    ca: fields.Certificates | None = None
    """The server's CA, as PEM."""


class Existing(Model):
    name: fields.ObjectName
    """A store that is already there. A SecretStore must be in the agent's namespace."""
    kind: Annotated[
        Literal["SecretStore", "ClusterSecretStore"], fields.any_case_of("SecretStore", "ClusterSecretStore")
    ] = "ClusterSecretStore"
    """The store's kind."""


class SecretStore(Model):
    key: fields.Text
    """The remote secret that holds the agent's credentials. Set exactly one of `aws`, `vault` and `existing`."""
    username_field: _FieldName = "username"
    """The remote secret's field with the cluster-id."""
    password_field: _FieldName = "password"
    """The remote secret's field with the cluster-secret."""
    refresh_interval: Annotated[str, matching(r"(\d+[hms])+", "must be a duration, such as 15m")] = "1h"
    """The interval at which ESO reads the remote secret again."""
    aws: Aws | None = None
    vault: Vault | None = None
    existing: Existing | None = None

    @model_validator(mode="after")
    def _one_backend(self) -> Self:
        if sum(backend is not None for backend in (self.aws, self.vault, self.existing)) != 1:
            raise ValueError("needs exactly one of aws, vault and existing")
        return self


class AwsKeys(Model):
    aws_access_key_id: fields.Password | None = None
    """The access key's id for `secretStore.aws.auth: keys`, as a secret."""
    aws_secret_access_key: fields.Password | None = None
    """The secret access key that goes with `awsAccessKeyId`, as a secret."""


def problems(store: SecretStore | None, keys: AwsKeys) -> Iterator[Problem]:
    auth = store.aws.auth if store and store.aws else None
    for key, value in (("awsAccessKeyId", keys.aws_access_key_id), ("awsSecretAccessKey", keys.aws_secret_access_key)):
        if auth == "keys" and not value:
            yield Problem(key, f"is required with auth `keys`. Run `pulumi config set --secret {key}`")
        elif auth != "keys" and value:
            yield Problem(key, "has no effect. Set secretStore.aws.auth to keys, or remove it")
    if store and store.aws and auth == "irsa" and not store.aws.role_arn:
        yield Problem("secretStore.aws.roleArn", "is required with auth `irsa`. Set it")
