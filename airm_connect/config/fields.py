"""Single config values. Each type tidies what is harmless and refuses the rest with the fix.

No message repeats the value: a password may have been pasted into any key.
"""

import base64
import ipaddress
import re
import ssl
import string
import uuid
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

import semver
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    SecretStr,
    TypeAdapter,
    ValidationError,
)

from airm_connect.errors import ConfigError, Problem


class Encrypted(SecretStr):
    """A secret read from the stack file alone: known to be set, its value out of reach."""

    def __init__(self) -> None:
        super().__init__("[secret]")


def reveal(value: str | SecretStr) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else value


def checked(name: str, kind: Any, value: object) -> Any:
    """Hold a component's argument to the rule of its config key."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        message = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ConfigError([Problem(name, message)]) from None


def text(value: object) -> str:
    if isinstance(value, SecretStr):
        raise ValueError("is stored as a secret, but ends up in plain objects. Set it without --secret")
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("must be text. Write one value, in quotes")
    return str(value).strip()


def _plain(check: Callable[[str], str]) -> BeforeValidator:
    return BeforeValidator(lambda value: check(text(value)))


def _maybe_secret(check: Callable[[str], str], *, secret_if: Callable[[str], bool]) -> PlainValidator:
    """A value that stays secret if it was given as one, and must be one where `secret_if` holds."""

    def validate(value: object) -> str | SecretStr:
        if isinstance(value, Encrypted):
            return value
        if isinstance(value, SecretStr):
            return SecretStr(check(value.get_secret_value().strip()))
        if secret_if(text(value)):
            raise ValueError(
                "holds a credential in plain text. Set it again with `pulumi config set --secret`, "
                "and change the credential if the file was shared"
            )
        return check(text(value))

    return PlainValidator(validate)


def matching(pattern: str, message: str) -> BeforeValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(message)
        return value

    return _plain(check)


ANY_CASE = _plain(lambda value: re.sub(r"[_ ]", "-", value.lower()))
"""For a choice among lower-case words."""


def any_case_of(*choices: str) -> BeforeValidator:
    """For a choice among Kubernetes' CamelCase words."""
    return _plain(lambda value: {choice.lower(): choice for choice in choices}.get(value.lower(), value))


def _split_list(value: object) -> object:
    if isinstance(value, str | int):
        return [item for item in re.split(r"[,;\s]+", str(value)) if item]
    return value


LISTED = BeforeValidator(_split_list)
"""For a list that may also be typed as one string, with commas or spaces."""


def _version(value: str) -> str:
    value = value.removeprefix("V").removeprefix("v")
    if not semver.Version.is_valid(value):
        raise ValueError('must be one exact version with three numbers, such as "1.4.1"')
    return value


def _split_url(value: str) -> SplitResult:
    """Split an address, having checked its host and port."""
    try:
        url = urlsplit(value)
        host, port = url.hostname or "", url.port
        if ":" in host:
            ipaddress.IPv6Address(host)
    except ValueError:
        raise ValueError("has a malformed host or port. Write host:port, or [address]:port for IPv6") from None
    valid_host = re.fullmatch(r"[a-z0-9_]([a-z0-9_.-]{0,252})|[0-9a-f.]*:[0-9a-f:.]+", host)
    if not valid_host or port == 0 or re.search(r"[^!-~]", value):
        raise ValueError("must name one host, in ASCII and without spaces")
    return url


def is_loopback(host: str) -> bool:
    return bool(re.fullmatch(r"(.+\.)?localhost\.?|127(\.\d+){3}|\[?::1\]?", host))


def is_placeholder(address: str) -> bool:
    """A host or URL in a domain that is reserved for examples."""
    return bool(re.search(r"(^|[./])example\.(com|net|org)($|[:/])", address))


class Address(NamedTuple):
    host: str
    port: int | None = None


def _broker(value: object) -> Address:
    if isinstance(value, Address):
        return value
    typed = text(value)
    if re.fullmatch(r"[0-9a-fA-F]*(:[0-9a-fA-F]*){2,}", typed):
        typed = f"[{typed}]"
    url = _split_url(typed if "://" in typed else f"amqp://{typed}")
    if url.scheme == "amqps":
        raise ValueError("asks for amqps://, but the agent has no TLS. Give the broker's plain AMQP address")
    if url.scheme != "amqp":
        raise ValueError("must be the broker's AMQP address, not a web address. Write host or host:port")
    if "@" in url.netloc:
        raise ValueError("holds credentials. Move them to rabbitmqUsername and rabbitmqPassword")
    if url.path.strip("/") or url.query or url.fragment:
        raise ValueError("has a path, but the agent picks its own vhosts. Write host or host:port")
    host = str(url.hostname)
    # The agent pastes the host into a URL.
    return Address(f"[{host}]" if ":" in host else host, url.port)


def _http_url(value: str) -> str:
    if not re.match(r"(?i)https?://", value):
        raise ValueError("must start with http:// or https://")
    url = _split_url(value)
    if "@" in url.netloc:
        raise ValueError("holds credentials, which would be stored in plain text. Remove them from the URL")
    return url.geturl()


def _proxy_url(value: str) -> str:
    url = _split_url(value if "://" in value else f"http://{value}")
    if url.scheme not in ("http", "https") or url.path.strip("/") or url.query or url.fragment:
        raise ValueError("must look like http://host:port. Percent-encode any / ? # in a password")
    # Kubernetes would expand $(NAME) and $$ in an environment variable.
    return f"{url.scheme}://{url.netloc}".replace("$", "%24")


def _no_proxy_hosts(value: str) -> str:
    hosts = re.findall(r"[^,;\s]+", value.lower())
    if not all(re.fullmatch(r"[a-z0-9_.*:/\[\]-]+", host) and "://" not in host for host in hosts):
        raise ValueError("must list hosts, domains or CIDR ranges, without http://")
    return ",".join(dict.fromkeys(hosts))


def _join_list(value: object) -> object:
    return ",".join(map(text, value)) if isinstance(value, list | tuple) else value


def _unwrap(name: str, pasted: str) -> str:
    """The value out of the `name="value"` that AIRM's dialog shows."""
    return re.sub(rf'^(?:{name}\s*=\s*)?"(.*)"$|^{name}\s*=\s*(.*)$', r"\1\2", pasted.strip())


def _cluster_id(value: str) -> str:
    try:
        return str(uuid.UUID(_unwrap("cluster-id", value)))  # The broker refuses upper case.
    except ValueError:
        raise ValueError('must be the cluster-id, a UUID, from AIRM\'s "Connect a cluster" dialog') from None


# The agent puts the password into a URL unescaped, and logs that URL when it does not parse.
_PASSWORD_PUNCTUATION = "!$&'()*+,-.:;=@_~"


def _cluster_secret(value: str) -> str:
    value = _unwrap("cluster-secret", value)
    if not value or set(value) - set(string.ascii_letters + string.digits + _PASSWORD_PUNCTUATION):
        raise ValueError(
            'must be the cluster-secret from AIRM\'s "Connect a cluster" dialog, on one line. '
            f"The agent can only use letters, digits and {_PASSWORD_PUNCTUATION}"
        )
    return value


def _kubeconfig(value: str) -> str:
    if not is_kubeconfig_content(value) and re.search(r"[:;,]", value):
        raise ValueError("takes one file. For several, remove this key and list them in $KUBECONFIG")
    return value


def is_kubeconfig_content(value: str) -> bool:
    return "\n" in value or value.startswith("{")


def _chart_mirror(value: str) -> str:
    if "://" not in value:
        return value
    url = _split_url(value)
    if url.scheme not in ("oci", "http", "https") or "@" in url.netloc or url.query:
        raise ValueError("must be a folder, an oci:// prefix or a Helm repository's URL, without credentials")
    return url.geturl().rstrip("/")


def _image_mirror(value: str) -> str:
    prefix = re.sub(r"^(https|oci|docker)://", "", value.lower()).rstrip("/")
    if not re.fullmatch(
        r"(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+|[a-z0-9-]+(?=:))(:\d+)?(/[a-z0-9]+([._-][a-z0-9]+)*)*", prefix
    ):
        raise ValueError("must be a registry and an optional path, such as registry.example.com/airm")
    return prefix


def _certificates(value: str) -> str:
    if "PRIVATE KEY" in value:
        raise ValueError("holds a private key. Give only certificates, and replace that key")
    blocks = re.findall(r"-----BEGIN CERTIFICATE-----(.*?)-----END CERTIFICATE-----", value, re.S)
    try:
        pem = "".join(ssl.DER_cert_to_PEM_cert(base64.b64decode(block)) for block in blocks)
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (ssl.SSLError, ValueError):
        raise ValueError("must be PEM certificates, not a file's name. Run `pulumi config set KEY < ca.pem`") from None
    return pem


def _private_key(value: str) -> str:
    if not re.search(r"(?s)-----BEGIN (RSA |EC )?PRIVATE KEY-----\s*\n.+-----END", value) or "ENCRYPTED" in value:
        raise ValueError("must be an unencrypted PEM key. Run `pulumi config set --secret KEY < key.pem`")
    return "".join(f"{line.strip()}\n" for line in value.lstrip("\ufeff").splitlines())


def _token(value: str) -> str:
    # The Collector would send only the first word.
    if not (match := re.fullmatch(r"(?i:bearer +)?([!-~]+)", value)):
        raise ValueError("must be one token, in ASCII and without spaces")
    return match[1]


def _one_line(value: str) -> str:
    if not value or re.search(r"[\x00-\x1f\x7f]", value):
        raise ValueError("must be one line of text")
    return value


def _once_each(value: object) -> object:
    if isinstance(value, dict) and len({str(key).strip().upper() for key in value}) < len(value):
        raise ValueError("has one name in two letter cases. Keep one")
    return value


ONCE_EACH = BeforeValidator(_once_each)
"""For a map whose keys are taken in any letter case."""


def _helm_values(values: dict[str, Any]) -> dict[str, Any]:
    def check(value: object, path: str) -> None:
        if value is None:
            raise ValueError(f'sets {path} to null, which Pulumi drops. Use "", false, [] or {{}}')
        if isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                check(item, f"{path}.{key}".lstrip("."))

    check(values, "")
    return values


Text = Annotated[str, _plain(_one_line)]
Password = Annotated[SecretStr, _maybe_secret(_one_line, secret_if=lambda _: True)]
Token = Annotated[SecretStr, _maybe_secret(_token, secret_if=lambda _: True)]
PrivateKey = Annotated[SecretStr, _maybe_secret(_private_key, secret_if=lambda _: True)]
Certificates = Annotated[str, _plain(_certificates)]
ImageMirror = Annotated[str, _plain(_image_mirror)]
ObjectName = Annotated[
    str, matching(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", "must be lower-case letters, digits, - or .")
]
Port = Annotated[int, Field(ge=1, le=65535)]
Version = Annotated[str, _plain(_version)]
ClusterName = Annotated[
    str,
    matching(r"[0-9A-Za-z_-]{2,64}", "must be 2 to 64 letters, digits, - or _, or AIRM ignores the cluster"),
]
Namespace = Annotated[
    str, matching(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", "must be up to 63 lower-case letters, digits or -")
]
Tenant = Annotated[str, matching(r"[\w!.*'():-]{1,150}", "must be up to 150 letters, digits or any of !-_.*'():")]
Broker = Annotated[Address, PlainValidator(_broker)]
HttpUrl = Annotated[str, _plain(_http_url)]
ChartMirror = Annotated[Text, AfterValidator(_chart_mirror)]
HelmValues = Annotated[dict[str, Any], AfterValidator(_helm_values)]
ClusterId = Annotated[str | SecretStr, _maybe_secret(_cluster_id, secret_if=lambda _: False)]
ClusterSecret = Annotated[SecretStr, _maybe_secret(_cluster_secret, secret_if=lambda _: True)]
Kubeconfig = Annotated[str | SecretStr, _maybe_secret(_kubeconfig, secret_if=is_kubeconfig_content)]
ProxyUrl = Annotated[str | SecretStr, _maybe_secret(_proxy_url, secret_if=lambda url: "@" in url)]
NoProxy = Annotated[
    str | SecretStr, _maybe_secret(_no_proxy_hosts, secret_if=lambda _: False), BeforeValidator(_join_list)
]
