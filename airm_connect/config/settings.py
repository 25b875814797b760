"""The settings that parts are built from, in a stack or in someone's own program."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from airm_connect.config import fields, secret_text
from airm_connect.config.base import Model
from airm_connect.config.patches import PatchSettings
from airm_connect.config.policy import Policy

AMQP_PORT = 5672
Waiver = Literal["store", "airm"]
ReleaseName = Annotated[
    str, fields.matching(r"[a-z0-9]([a-z0-9.-]{0,51}[a-z0-9])?", "must be up to 53 lower-case letters, digits, - or .")
]


class PartSettings(Model):
    mode: Annotated[Literal["auto", "install", "external"], fields.ANY_CASE] = "auto"
    """The way to get the part: `auto` installs it or reuses the one that is there, `install` never reuses, and
    `external` leaves the part to someone else, unchecked."""
    version: fields.Version | None = None
    """An exact version. The default is in the table of parts."""
    namespace: fields.Namespace | None = None
    """The namespace in which the part runs. The default is in the table of parts."""
    release: ReleaseName | None = None
    """The name of the part's Helm release, which cannot change later. The default is the name of the release that is
    adopted, or else the one in the table of parts."""
    values: Annotated[fields.HelmValues, AfterValidator(secret_text.without_references)] = Field(default_factory=dict)
    """Helm values, merged over ours. They are stored in plain text, but may refer to a secret as
    `((secret-<name>))`."""
    patches: tuple[PatchSettings, ...] = ()
    """Changes to the part's objects, in order, for what has no key or Helm value."""
    timeout_seconds: Annotated[int, Field(ge=1, le=7200)] = 600
    """The time to wait for the part to become ready."""
    adopt: bool = False
    """Whether to take over the part as it was installed by hand: its Helm release, its CRDs and its objects."""
    retain: bool = Field(default_factory=lambda settings: settings.get("adopt", False))
    """Whether to leave the part running when the stack is destroyed or the mode becomes `external`. The default is
    `true` for a part that the stack has adopted, since that was the site's, and otherwise `false`."""

    @property
    def holds_secret_text(self) -> bool:
        return secret_text.is_in([self.values, [patch.patch for patch in self.patches]])


DEFAULTS = PartSettings()


class Inference(Model):
    storage_class: fields.ObjectName | None = None
    """The class of AIM Engine's model cache, which must allow ReadWriteMany. The default is the cluster's."""


class Site(Model):
    """The settings that every component shares: the cluster, its way to the outside, and its rules."""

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
    """The source of the charts and manifests: a folder (relative to the project), an `oci://` prefix or a Helm
    repository. The default is their publishers."""
    chart_mirror_username: fields.Text | None = None
    """The login to an `oci://` mirror. Without it, Helm's own logins apply."""
    chart_mirror_password: fields.Password | None = None
    """The password of `chartMirrorUsername`, as a secret."""
    chart_mirror_ca: fields.Certificates | None = None
    """The mirror's CA, as PEM."""
    chart_lock: fields.Text | None = None
    """The lock file that every chart must match. The default is the one in a `chartMirror` folder, if any."""
    image_mirror: fields.ImageMirror | None = None
    """A registry and an optional path, in place of every image's own registry."""
    image_mirror_username: fields.Text | None = None
    """The login to `imageMirror`, which becomes a pull secret for each part."""
    image_mirror_password: fields.Password | None = None
    """The password of `imageMirrorUsername`, as a secret."""
    policy: Policy = Policy()
    accept: Annotated[tuple[fields.Consent, ...], fields.LISTED] = ()
    """The tokens of the losses that you agree to, as preflight prints them. An unused one is ignored."""

    @property
    def has_proxy(self) -> bool:
        return bool(self.http_proxy or self.https_proxy)
