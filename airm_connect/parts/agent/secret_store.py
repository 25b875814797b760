"""The objects through which External Secrets Operator fills the agent's Secret."""

import base64
from typing import Literal, NamedTuple

from airm_connect.config.models import StackConfig
from airm_connect.config.secret_store import Aws, AwsKeys, SecretStore, Vault
from airm_connect.kube.manifests import Json, dig, manifest, merge, present
from airm_connect.parts import external_secrets
from airm_connect.parts.kit.install import Handling

NAME = "airm-secret-store"
# Not the direct Secret's name: when a stack switches, Pulumi deletes the old one last.
SECRET = "airm-rabbitmq-credentials"


class FromStore(NamedTuple):
    store: SecretStore
    keys: AwsKeys = AwsKeys()
    api_version: str = external_secrets.api_version(external_secrets.PART.versions[0])

    @classmethod
    def of(cls, config: StackConfig, served_api: str = "") -> "FromStore | None":
        operator = external_secrets.PART
        api = served_api or external_secrets.api_version(operator.version(config.components.of(operator).version))
        return cls(config.secret_store, config, api) if config.secret_store else None


def handling(obj: Json) -> Handling:
    """Delete in the background: a foreground deletion hangs once ESO has dropped the object's API version."""
    api = obj["apiVersion"]
    others = tuple(other for other in external_secrets.APIS if other != api) if api in external_secrets.APIS else ()
    wait: Literal["ready", "usual"] = "ready" if obj["kind"] == "ExternalSecret" else "usual"
    return Handling(wait, delete_in_background=True, other_apis=others)


def objects(store: SecretStore, keys: AwsKeys, namespace: str, api: str) -> list[Json]:
    """List the objects in order, so that each needs only those before it."""
    needed: list[Json] = []
    if store.existing:
        reference = {"name": store.existing.name, "kind": str(store.existing.kind)}
    else:
        reference = {"name": NAME, "kind": "SecretStore"}
        needed, provider = _aws(store.aws, keys, namespace) if store.aws else _vault(store.vault, namespace)
        needed.append(manifest(api, "SecretStore", NAME, namespace, spec={"provider": provider}))
    spec = {
        "refreshInterval": store.refresh_interval,
        "secretStoreRef": reference,
        "target": {"name": SECRET},
        "data": [
            {"secretKey": name, "remoteRef": {"key": store.key, "property": field}}
            for name, field in (("username", store.username_field), ("password", store.password_field))
        ],
    }
    return [*needed, manifest(api, "ExternalSecret", SECRET, namespace, spec=spec)]


def source(external_secret: Json) -> list[object]:
    """Return what an ExternalSecret reads, without the defaults that the API server adds."""
    spec = external_secret.get("spec", {})
    remote = [[dig(entry, "remoteRef", "key"), dig(entry, "remoteRef", "property")] for entry in spec.get("data", ())]
    return [dig(spec, "secretStoreRef", "kind"), dig(spec, "secretStoreRef", "name"), *remote]


def _aws(aws: Aws, keys: AwsKeys, namespace: str) -> tuple[list[Json], Json]:
    provider: Json = {"service": "SecretsManager", "region": aws.region}
    if aws.auth == "irsa":
        annotations = {"metadata": {"annotations": {"eks.amazonaws.com/role-arn": aws.role_arn}}}
        provider["auth"] = {"jwt": {"serviceAccountRef": {"name": NAME}}}
        return [merge(manifest("v1", "ServiceAccount", NAME, namespace), annotations)], {"aws": provider}
    provider |= present(role=aws.role_arn)
    if aws.auth == "pod-identity":  # With no `auth`, ESO uses its own pod's credentials.
        return [], {"aws": provider}
    data = {"accessKeyID": keys.aws_access_key_id, "secretAccessKey": keys.aws_secret_access_key}
    provider["auth"] = {"secretRef": {f"{key}SecretRef": {"name": NAME, "key": key} for key in data}}
    return [manifest("v1", "Secret", NAME, namespace, stringData=data)], {"aws": provider}


def _vault(vault: Vault | None, namespace: str) -> tuple[list[Json], Json]:
    assert vault
    login = {"mountPath": vault.auth_mount, "role": vault.role, "serviceAccountRef": {"name": NAME}}
    provider = {"server": vault.server, "path": vault.mount, "version": vault.kv_version, "auth": {"kubernetes": login}}
    provider |= present(namespace=vault.namespace, caBundle=vault.ca and base64.b64encode(vault.ca.encode()).decode())
    return [manifest("v1", "ServiceAccount", NAME, namespace)], {"vault": provider}
