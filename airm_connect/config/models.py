"""The stack config."""

from typing import Annotated, Literal

from pydantic import Field
from pydantic.alias_generators import to_snake

from airm_connect.catalog.parts import Part
from airm_connect.config import fields
from airm_connect.config.base import Model
from airm_connect.config.gpu import DEFAULT_GPU, Gpu
from airm_connect.config.metrics import Metrics, MetricsSecrets
from airm_connect.config.secret_store import AwsKeys, SecretStore

AMQP_PORT = 5672


class PartSettings(Model):
    mode: Annotated[Literal["auto", "install", "external"], fields.ANY_CASE] = "auto"
    """`auto` installs the part or reuses the one that is there, `install` never reuses, and `external`
    leaves the part to someone else, unchecked."""
    version: fields.Version | None = None
    """An exact version. The default is in the table of parts."""
    namespace: fields.Namespace | None = None
    """Where the part runs. The default is in the table of parts."""
    values: fields.HelmValues = Field(default_factory=dict)
    """Helm values, merged over ours. They are stored in plain text."""
    timeout_seconds: Annotated[int, Field(ge=1, le=7200)] = 600
    """How long to wait for the part to become ready."""
    adopt: bool = False
    """Take over the Helm release of the same name and namespace, and our objects if made by hand."""
    retain: bool = False
    """Leave the part running when the stack is destroyed or the mode becomes `external`."""


DEFAULTS = PartSettings()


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

    def of(self, part: Part) -> PartSettings:
        settings: PartSettings = getattr(self, to_snake(part.key))
        return settings


class Inference(Model):
    storage_class: fields.ObjectName | None = None
    """The class of AIM Engine's model cache, which must allow ReadWriteMany. The default is the cluster's."""


class Site(Model):
    """What every component shares: the cluster, and its way to the outside."""

    context: Annotated[fields.Text, Field(alias="kubernetes:context")]
    """The kubeconfig context of the cluster. The current context is never assumed."""
    kubeconfig: Annotated[fields.Kubeconfig | None, Field(alias="kubernetes:kubeconfig")] = None
    """One kubeconfig file or, as a secret, its content. The default is `$KUBECONFIG` or `~/.kube/config`."""
    http_proxy: fields.ProxyUrl | None = None
    """The proxy for plain HTTP. Must be a secret if it holds a password."""
    https_proxy: fields.ProxyUrl | None = None
    """The proxy for HTTPS. Must be a secret if it holds a password."""
    no_proxy: fields.NoProxy | None = None
    """Hosts, domains and ranges to reach directly, beside the cluster's own: a list, or a string with commas or
    spaces."""
    proxy_ca: fields.Certificates | None = None
    """The CA of a proxy that intercepts TLS, as PEM."""
    chart_mirror: fields.ChartMirror | None = None
    """Where the charts and manifests are: a folder (relative to the project), an `oci://` prefix or a Helm
    repository. The default is their publishers."""
    chart_mirror_username: fields.Text | None = None
    """The login to an `oci://` mirror. Without it, Helm's own logins apply."""
    chart_mirror_password: fields.Password | None = None
    """Its password, as a secret."""
    chart_mirror_ca: fields.Certificates | None = None
    """The mirror's CA, as PEM."""
    chart_lock: fields.Text | None = None
    """The lock file that every chart must match. The default is the one in a `chartMirror` folder, if any."""
    image_mirror: fields.ImageMirror | None = None
    """A registry and an optional path, in place of every image's own registry."""
    image_mirror_username: fields.Text | None = None
    """The login to it, which becomes a pull secret for each part."""
    image_mirror_password: fields.Password | None = None
    """Its password, as a secret."""

    @property
    def has_proxy(self) -> bool:
        return bool(self.http_proxy or self.https_proxy)


class StackConfig(MetricsSecrets, AwsKeys, Site):
    cluster_name: fields.ClusterName
    """What AIRM calls the cluster; it feeds the agent and the exporter. Unique across AIRM, ignoring case."""
    rabbitmq_host: fields.Broker
    """AIRM's broker, as pods reach it: `host`, `host:port` or `amqp://host:port`."""
    rabbitmq_port: fields.Port | None = None
    """The broker's port, if `rabbitmqHost` names none. The default is 5672."""
    rabbitmq_preflight: bool = True
    """Try the credentials on the broker before an `up`, from the machine that runs it. AMQP is unencrypted."""
    rabbitmq_username: fields.ClusterId | None = None
    """The `cluster-id` from AIRM's "Connect a cluster". Required unless `secretStore` supplies it,
    or the agent is `external`."""
    rabbitmq_password: fields.ClusterSecret | None = None
    """The `cluster-secret` from the same dialog, as a secret. Required whenever `rabbitmqUsername` is."""
    secret_store: SecretStore | None = None
    metrics: Metrics = Metrics()
    gpu: Gpu = DEFAULT_GPU
    inference: Inference = Inference()
    components: Components = Components()
    accept: Annotated[tuple[fields.Consent, ...], fields.LISTED] = ()
    """The tokens of the losses that you agree to, as preflight prints them. An unused one is ignored."""

    @property
    def broker(self) -> fields.Address:
        return fields.Address(self.rabbitmq_host.host, self.rabbitmq_host.port or self.rabbitmq_port or AMQP_PORT)
