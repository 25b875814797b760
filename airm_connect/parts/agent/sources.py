"""The source of the agent's credentials: a registration in AIRM, a secret manager, or the stack."""

from typing import NamedTuple

from pydantic import SecretStr

from airm_connect import airm
from airm_connect.airm import records
from airm_connect.airm.login import Login
from airm_connect.cluster.credentials import digest_of
from airm_connect.config.fields import reveal
from airm_connect.config.models import StackConfig
from airm_connect.kube.manifests import manifest
from airm_connect.parts.agent import secret_store
from airm_connect.parts.agent.secret_store import FromStore
from airm_connect.parts.kit.install import AirmRecord, LateSecret, OwnObject, Phase, own_objects


class CredentialSource(NamedTuple):
    secret_name: str
    """The Secret that the agent reads."""
    objects: tuple[OwnObject, ...] = ()
    record: AirmRecord | None = None
    digest: str | SecretStr = digest_of()
    """A digest that changes with the credentials, where the stack has them."""


def of(config: StackConfig, namespace: str, secrets_api: str) -> CredentialSource:
    if config.airm.registers:
        login = Login.of(config.airm, config)
        kube_api_url = config.airm.kube_api_url or ""
        record = AirmRecord(login, config.cluster_name, kube_api_url, config.airm.deregister)
        return CredentialSource(records.SECRET, record=record)
    if remote := FromStore.of(config, secrets_api):
        bodies = secret_store.objects(remote.store, remote.keys, namespace, remote.api_version)
        objects = tuple(OwnObject(body, Phase.CREDENTIALS, secret_store.handling(body)) for body in bodies)
        return CredentialSource(secret_store.SECRET, objects)
    username, password = _as_secret(config.rabbitmq_username), _as_secret(config.rabbitmq_password)
    data = {"username": username, "password": password}
    objects = own_objects(Phase.BEFORE, [manifest("v1", "Secret", airm.RABBITMQ_SECRET, namespace, stringData=data)])
    return CredentialSource(airm.RABBITMQ_SECRET, objects, digest=_digest(username, password))


def _as_secret(credential: str | SecretStr | None) -> SecretStr:
    return credential if isinstance(credential, LateSecret) else SecretStr(reveal(credential or ""))


def _digest(username: SecretStr, password: SecretStr) -> SecretStr:
    if isinstance(username, LateSecret) and isinstance(password, LateSecret):
        return LateSecret(lambda text: digest_of(username.given(text), password.given(text)))
    return SecretStr(digest_of(reveal(username), reveal(password)))
