"""The keys `airm` and `rabbitmqTls`: AIRM's API, the login to it, and TLS to its broker."""

import re
from typing import Annotated

from pydantic import Field

from airm_connect.config import fields
from airm_connect.config.base import Model
from airm_connect.config.fields.basic import plain

_WEB_CLIENT = "354a0fa1-35ac-4a6d-9c4d-d661129c2cd0"
_SERVICE_CLIENT = "ci-service-account"


class Airm(Model):
    url: fields.HttpUrl | None = None
    """AIRM's API, such as `https://airmapi.example.com`. When it is set, preflight and `verify` ask AIRM too."""
    ca: fields.Certificates | None = None
    """The CA of the API and of its Keycloak, as PEM."""
    token_url: fields.HttpUrl | None = None
    """The URL that issues tokens. For `airmapi.DOMAIN`, the default is the realm `airm` at `kc.DOMAIN`."""
    client_id: fields.Text | None = None
    """The Keycloak client, with `airmClientSecret`. The default is `ci-service-account` or, with a `username`, that of
    AIRM's web interface."""
    username: fields.Text | None = None
    """The user to log in as, with `airmPassword`, in place of the client."""
    registers: Annotated[bool, Field(alias="register")] = False
    """Whether `pulumi up` makes the cluster's record in AIRM, and gives the agent its credentials."""
    deregister: bool = False
    """Whether `pulumi destroy` deletes the cluster's record in AIRM. A change takes effect after an `up`."""
    kube_api_url: fields.HttpUrl | None = None
    """The API server's address for the kubeconfigs that AIRM hands to its users."""

    @property
    def token_endpoint(self) -> str | None:
        if self.token_url:
            return self.token_url
        usual = re.match(r"(https?://)airmapi\.([^/]+)", self.url or "")
        return f"{usual[1]}kc.{usual[2]}/realms/airm/protocol/openid-connect/token" if usual else None

    @property
    def client(self) -> str:
        return self.client_id or (_WEB_CLIENT if self.username else _SERVICE_CLIENT)


class AirmSecrets(Model):
    airm_client_secret: fields.Password | None = None
    """The secret of `airm.clientId`, as a secret. `AIRM_TOKEN` overrides this login."""
    airm_password: fields.Password | None = None
    """The password of `airm.username`, as a secret."""


class BrokerTls(Model):
    ca: fields.Certificates | None = None
    """The broker's CA or its self-signed certificate, as PEM. The default is the public CAs."""
    server_name: (
        Annotated[
            str,
            fields.matching(r"(?![\d.]+$)[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", "must be a DNS name"),
            plain(str.lower),
        ]
        | None
    ) = None
    """The name in the broker's certificate. The default is the host in `rabbitmqHost`."""


NO_TLS_SETTINGS = BrokerTls()
NO_AIRM_SETTINGS = Airm()
NO_AIRM_SECRETS = AirmSecrets()
