"""Finds the kubeconfig as kubectl does. Each `kubeconfig` here is the config key: a path, content, or nothing."""

import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from kubernetes import client
from kubernetes.config import kube_config
from kubernetes.config.config_exception import ConfigException
from urllib3.util import create_urllib3_context

from airm_connect.config.fields import is_kubeconfig_content
from airm_connect.errors import Unreachable
from airm_connect.kube.manifests import dig

_WHERE = "$KUBECONFIG or kubernetes:kubeconfig"
_loading = threading.Lock()  # The client shares those files between threads.


def connect(configuration: client.Configuration, context: str, kubeconfig: str | None) -> client.ApiClient:
    """The client writes embedded keys to files until it exits, and Pulumi kills its providers. So, into memory."""
    fix = f"Check kubernetes:context against `kubectl config get-contexts`, and {_WHERE}"
    with _loading, TemporaryDirectory() as scratch, _explained(kubeconfig, f"has no usable context {context}. {fix}"):
        if kubeconfig and is_kubeconfig_content(kubeconfig):
            kube_config.load_kube_config_from_dict(yaml.safe_load(kubeconfig), context, configuration, False, scratch)
        else:
            files = os.pathsep.join(map(str, _files(kubeconfig)))
            kube_config.load_kube_config(files, context, configuration, False, scratch)
        connection = client.ApiClient(configuration)
        in_memory = {"ssl_context": _tls(configuration), "ca_certs": None, "cert_file": None, "key_file": None}
    connection.rest_client.pool_manager.connection_pool_kw.update(in_memory)
    return connection


def _tls(configuration: client.Configuration) -> ssl.SSLContext:
    tls = create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE)
    if configuration.ssl_ca_cert:
        tls.load_verify_locations(configuration.ssl_ca_cert)
    else:
        tls.load_default_certs()
    if configuration.cert_file:
        tls.load_cert_chain(configuration.cert_file, configuration.key_file)
    return tls


def contexts(kubeconfig: str | None = None) -> list[str]:
    with _explained(kubeconfig, f"lists no context that can be read. Check {_WHERE}"):
        inline = kubeconfig and is_kubeconfig_content(kubeconfig)
        documents = map(yaml.safe_load, [str(kubeconfig)] if inline else map(Path.read_bytes, _files(kubeconfig)))
        names = {str(each["name"]) for document in documents for each in dig(document, "contexts") or ()}
        if not names:
            raise ValueError
        return sorted(names)


def seen_from(project: Path, kubeconfig: str) -> str:
    """Pulumi runs in the project's folder, and our commands may not."""
    return kubeconfig if is_kubeconfig_content(kubeconfig) else str(project / Path(kubeconfig).expanduser())


def _named(kubeconfig: str | None) -> str:
    return kubeconfig or os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")


def _files(kubeconfig: str | None) -> list[Path]:
    """kubectl skips an empty file in a list; this client would refuse it."""
    paths = (Path(file).expanduser() for file in _named(kubeconfig).split(os.pathsep))
    return [path for path in paths if path.is_file() and path.stat().st_size]


@contextmanager
def _explained(kubeconfig: str | None, message: str) -> Iterator[None]:
    try:
        yield
    except (ConfigException, yaml.YAMLError, OSError, KeyError, TypeError, ValueError):
        # Not the client's message, which may quote a token.
        source = "kubernetes:kubeconfig" if is_kubeconfig_content(kubeconfig or "") else _named(kubeconfig)
        raise Unreachable(f"{source} {message}") from None
