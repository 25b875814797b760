"""The stack config."""

from typing import TYPE_CHECKING, Annotated, Any, Protocol

from pydantic import Field, PlainValidator, SecretStr, ValidationInfo, create_model, field_validator, model_validator
from pydantic.alias_generators import to_snake

from airm_connect.config import fields, secret_text
from airm_connect.config.airm import Airm, AirmSecrets, BrokerTls
from airm_connect.config.base import Model
from airm_connect.config.gpu import DEFAULT_GPU, Gpu
from airm_connect.config.metrics import Metrics, MetricsSecrets
from airm_connect.config.secret_store import AwsKeys, SecretStore
from airm_connect.config.settings import DEFAULTS, Inference, PartSettings, Site, Waiver


def qualified(organization: str | None, stack: str) -> str:
    """Return a stack's name as Pulumi needs it."""
    return f"{organization}/{stack}" if organization and "/" not in stack else stack


class Keyed(Protocol):
    @property
    def key(self) -> str: ...


class Components(Model):
    cert_manager: PartSettings = DEFAULTS
    external_secrets: PartSettings = DEFAULTS
    gpu_operator: PartSettings = DEFAULTS
    kueue: PartSettings = DEFAULTS
    kuberay: PartSettings = DEFAULTS
    appwrapper: PartSettings = DEFAULTS
    kaiwo: PartSettings = DEFAULTS
    gateway_api: PartSettings = DEFAULTS
    kserve: PartSettings = DEFAULTS
    aim_engine: PartSettings = DEFAULTS
    agent: PartSettings = DEFAULTS

    def of(self, part: Keyed) -> PartSettings:
        settings: PartSettings = getattr(self, to_snake(part.key))
        return settings


if TYPE_CHECKING:  # A type checker cannot follow `create_model`.

    class _Versions(Model): ...

else:
    _Versions = create_model(
        "Versions", __base__=Model, **dict.fromkeys(Components.model_fields, (fields.Version | None, None))
    )


class StackConfig(AirmSecrets, MetricsSecrets, AwsKeys, Site):
    cluster_name: fields.ClusterName
    """The cluster's name in AIRM, which the agent and the exporter report. Unique across AIRM, ignoring case."""
    rabbitmq_host: fields.Broker
    """AIRM's broker, as pods reach it: `amqps://host[:port]`, or `amqp://host[:port]`, which sends the agent's
    password unencrypted."""
    rabbitmq_port: fields.Port | None = None
    """The broker's port, if `rabbitmqHost` names none. The default is 5672, or 5671 with TLS."""
    rabbitmq_preflight: bool = True
    """Whether to try the broker, and the credentials, before an `up`, from the machine that runs it."""
    rabbitmq_tls: BrokerTls = BrokerTls()
    rabbitmq_username: fields.ClusterId | None = None
    """The `cluster-id` from AIRM's "Connect a cluster". Required unless `airm.register` or `secretStore`
    supplies it, or the agent is `external`."""
    rabbitmq_password: fields.ClusterSecret | None = None
    """The `cluster-secret` from the same dialog, as a secret. Required whenever `rabbitmqUsername` is."""
    airm: Airm = Airm()
    secret_store: SecretStore | None = None
    metrics: Metrics = Metrics()
    gpu: Gpu = DEFAULT_GPU
    inference: Inference = Inference()
    default_versions: _Versions = _Versions()
    """The version of each part, unless `components` names one in the stack or in a profile. `init` writes them all, so
    that a newer airm-connect moves no part."""
    components: Annotated[Components, Field(validate_default=True)] = Components()
    secret_texts: Annotated[dict[str, SecretStr], PlainValidator(secret_text.checked)] = Field(
        default_factory=dict, alias=secret_text.ANY_KEY
    )
    """Text for Helm values and patches, as a secret. They refer to the key `secret-db` as `((secret-db))`."""
    waive: Annotated[tuple[Annotated[Waiver, fields.ANY_CASE], ...], fields.LISTED] = ()
    """The checks that `verify` may leave unmade and still exit with 0: `store` and `airm`."""
    organization: (
        Annotated[str, fields.matching(r"\w[\w.-]*", "must be an organisation's name, with no slash")] | None
    ) = None
    """The stack's organisation in Pulumi Cloud, for our commands. The default is Pulumi's default one."""
    profiles: dict[str, Any] = Field(default_factory=dict)
    """Named sets of keys, for stacks to extend. Only in Pulumi.yaml."""
    extends: Annotated[tuple[fields.Text, ...], fields.LISTED] = ()
    """The profiles that the stack builds on. They merge deeply, in order, under its own keys."""

    @model_validator(mode="before")
    @classmethod
    def _with_secret_text(cls, data: Any) -> Any:
        """Gather the `secret-<name>` keys in one field, and fill in the references to them."""
        if not isinstance(data, dict):
            return data
        given = {key: value for key, value in data.items() if secret_text.is_key(key)}
        if not given:
            return data
        secrets = {key: value for key, value in given.items() if isinstance(value, SecretStr)}
        others = {key: value for key, value in data.items() if key not in given}
        return others | {secret_text.ANY_KEY: given, "components": secret_text.filled(data.get("components"), secrets)}

    @field_validator("components")
    @classmethod
    def _with_default_versions(cls, components: Components, info: ValidationInfo) -> Components:
        filled = {}
        for name, version in info.data.get("default_versions", ()):
            settings = getattr(components, name)
            if version and not settings.version:
                filled[name] = settings.model_copy(update={"version": version})
        return components.model_copy(update=filled)

    def qualified(self, stack: str) -> str:
        return qualified(self.organization, stack)

    @property
    def broker(self) -> fields.Address:
        return self.rabbitmq_host.with_port(self.rabbitmq_port)
