"""Finds the kubeconfig as kubectl does. Each `kubeconfig` here is the config key: a path, content, or nothing."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import yaml

from airm_connect.config.fields import is_kubeconfig_content
from airm_connect.errors import Unreachable
from airm_connect.kube.manifests import Json, dig

IN_CLUSTER = "in-cluster"
"""The context of a pod's own cluster, in a pod that has no kubeconfig."""
_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_WHERE = "$KUBECONFIG or kubernetes:kubeconfig"
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class KubeContext(NamedTuple):
    """A kubeconfig's context, with every path made absolute."""

    name: str
    cluster: Json
    user: Json


def load(context: str, kubeconfig: str | None) -> KubeContext:
    fix = f"Check kubernetes:context against `kubectl config get-contexts`, and {_WHERE}"
    if of_pod(IN_CLUSTER, kubeconfig):
        fix = f"For this pod's own cluster, set kubernetes:context to {IN_CLUSTER}"
    with _explained(kubeconfig, f"has no usable context {context}. {fix}"):
        entries = _merged(of_pod(context, kubeconfig) or kubeconfig)
        named = entries["context", context]
        cluster = entries["cluster", named["cluster"]]
        return KubeContext(
            context,
            cluster | {"server": cluster["server"].rstrip("/")},
            entries.get(("user", named.get("user", "")), {}),
        )


def contexts(kubeconfig: str | None = None) -> list[str]:
    with _explained(kubeconfig, f"lists no context that can be read. Check {_WHERE}"):
        entries = _merged(of_pod(IN_CLUSTER, kubeconfig) or kubeconfig)
        names = sorted(name for kind, name in entries if kind == "context")
        if not names:
            raise ValueError
        return names


def of_pod(context: str, kubeconfig: str | None) -> str:
    """Return a kubeconfig for the pod's own login, where that applies. Pulumi's provider is given it too."""
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    port = os.environ.get("KUBERNETES_SERVICE_PORT")
    if context != IN_CLUSTER or kubeconfig or not host or _files(None) or not (_SERVICE_ACCOUNT / "token").exists():
        return ""
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    entries = {
        "cluster": {"server": server, "certificate-authority": str(_SERVICE_ACCOUNT / "ca.crt")},
        "user": {"tokenFile": str(_SERVICE_ACCOUNT / "token")},
        "context": {"cluster": IN_CLUSTER, "user": IN_CLUSTER},
    }
    listed = {f"{kind}s": [{"name": IN_CLUSTER, kind: entry}] for kind, entry in entries.items()}
    return json.dumps({"apiVersion": "v1", "kind": "Config", **listed})


def seen_from(project: Path, kubeconfig: str) -> str:
    """Resolve a kubeconfig's path from the project's folder, where Pulumi runs and our commands may not."""
    return kubeconfig if is_kubeconfig_content(kubeconfig) else str(project / Path(kubeconfig).expanduser())


def _merged(kubeconfig: str | None) -> dict[tuple[str, str], Json]:
    """Return the entries by kind and name. The first file to give a name wins."""
    inline = kubeconfig and is_kubeconfig_content(kubeconfig)
    texts = [(Path(), kubeconfig)] if inline else [(file.parent, file.read_bytes()) for file in _files(kubeconfig)]
    entries = {}
    for folder, text in reversed(texts):
        document = yaml.load(text or "", yaml.CSafeLoader)
        for kind in ("cluster", "user", "context"):
            for named in dig(document, f"{kind}s") or ():
                entries[kind, str(named["name"])] = _anchored(named.get(kind) or {}, folder.absolute())
    return entries


def _anchored(entry: Json, folder: Path) -> Json:
    """Return the entry with its paths resolved from the folder, and its references as text."""
    entry = entry | {key: str(entry[key]) for key in ("cluster", "user") if key in entry}
    command = dig(entry, "exec", "command") or ""
    if "/" in command:
        entry["exec"] = entry["exec"] | {"command": str(folder / command)}
    return entry | {key: str(folder / entry[key]) for key in _PATHS if entry.get(key)}


def _named(kubeconfig: str | None) -> str:
    return kubeconfig or os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")


def _files(kubeconfig: str | None) -> list[Path]:
    paths = (Path(file).expanduser() for file in _named(kubeconfig).split(os.pathsep))
    return [path for path in paths if path.is_file()]


@contextmanager
def _explained(kubeconfig: str | None, message: str) -> Iterator[None]:
    try:
        yield
    except (yaml.YAMLError, OSError, AttributeError, KeyError, TypeError, ValueError):
        # Not the error's own text, which may quote a token.
        source = "kubernetes:kubeconfig" if is_kubeconfig_content(kubeconfig or "") else _named(kubeconfig)
        raise Unreachable(f"{source} {message}") from None
