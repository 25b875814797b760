"""Passwords, keys and certificates."""

import base64
import re
import ssl
import string
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, SecretStr, ValidationInfo

from airm_connect.config.fields.basic import maybe_secret, one_line, text

ReadFile = Callable[[str], bytes | None]
"""The context of a validation: it gives a file by its path from the project, or None if there is none."""

# Kubernetes allows an object 1 MiB, and the forwarder's Secret holds both the store's CAs and the proxy's.
MAX_CERTIFICATE_BYTES = 500_000


def _unwrap(name: str, pasted: str) -> str:
    """Take the value out of the `name="value"` that AIRM's dialog shows."""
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


def read_in(project: Path, name: str) -> bytes | None:
    try:
        with (project / name).open("rb") as file:
            return file.read(MAX_CERTIFICATE_BYTES + 1)
    except (OSError, ValueError):
        return None


def _certificates(value: object, info: ValidationInfo) -> str:
    """Give the PEM itself, so that no file's name goes any further."""
    given = text(value)
    if "-----BEGIN" in given or "\n" in given:
        return _pem(given, "must be PEM certificates, or the name of a file of them in the project")
    if given.startswith(("/", "~")):
        raise ValueError(
            "names a file that differs between machines. Copy it into the project, and give its path there"
        )
    # Pulumi runs a program, and so a component that is used alone, in the project's folder.
    read: ReadFile = info.context or partial(read_in, Path())
    content = read(given)
    if content is None:
        raise ValueError(
            "must be PEM certificates, or a file's path from the project's folder. No such file can be read"
        )
    if len(content) > MAX_CERTIFICATE_BYTES:
        raise ValueError(f"names a file of over {MAX_CERTIFICATE_BYTES:,} bytes. Keep only the CAs that are needed")
    fix = "Save it as UTF-8 text or, if it is DER, convert it with `openssl x509 -inform der`"
    return _pem(content.decode(errors="replace"), f"names a file that is not PEM certificates. {fix}")


def _pem(value: str, refusal: str) -> str:
    if "PRIVATE KEY" in value:
        raise ValueError("holds a private key. Give only certificates, and replace that key")
    blocks = re.findall(r"-----BEGIN CERTIFICATE-----(.*?)-----END CERTIFICATE-----", value, re.S)
    try:
        pem = "".join(ssl.DER_cert_to_PEM_cert(base64.b64decode(block)) for block in blocks)
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (ssl.SSLError, ValueError):
        raise ValueError(refusal) from None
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


Password = Annotated[SecretStr, maybe_secret(one_line, secret_if=lambda _: True)]
Token = Annotated[SecretStr, maybe_secret(_token, secret_if=lambda _: True)]
PrivateKey = Annotated[SecretStr, maybe_secret(_private_key, secret_if=lambda _: True)]
Certificates = Annotated[str, BeforeValidator(_certificates)]
ClusterId = Annotated[str | SecretStr, maybe_secret(_cluster_id, secret_if=lambda _: False)]
ClusterSecret = Annotated[SecretStr, maybe_secret(_cluster_secret, secret_if=lambda _: True)]
Kubeconfig = Annotated[str | SecretStr, maybe_secret(_kubeconfig, secret_if=is_kubeconfig_content)]
