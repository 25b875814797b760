"""A context's credentials, in kubectl's order. Each process gets them once, and again only when they expire."""

import base64
import json
import math
import os
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from airm_connect.config.fields import is_kubeconfig_content
from airm_connect.errors import Unreachable
from airm_connect.kube.client import kubeconfigs
from airm_connect.kube.client.kubeconfigs import KubeContext
from airm_connect.kube.manifests import Json, dig, present


@dataclass(frozen=True)
class KubeLogin:
    authorization: str = field(default="", repr=False)
    identity: str = field(default="", repr=False)
    """A client certificate and its key, as PEM."""
    expires: float = math.inf


_known: dict[str, KubeLogin] = {}
_getting = threading.Lock()  # A plugin may ask a person, who must be asked once.


def current(context: KubeContext, kubeconfig: str | None, refused: KubeLogin | None = None) -> KubeLogin:
    key = json.dumps(context, default=str)
    with _getting:
        if key not in _known or _known[key] is refused or _known[key].expires <= time.time():
            _known[key] = _obtained(context, kubeconfig)
        return _known[key]


def pem(entry: Json, key: str) -> str:
    """Return an entry's embedded value, or else the content of the file that the entry names."""
    try:
        content = base64.b64decode(entry.get(f"{key}-data") or "")
        if not content and entry.get(key):
            content = Path(entry[key]).read_bytes()
        return content.decode(errors="ignore")
    except (OSError, ValueError) as error:
        raise Unreachable(f"The kubeconfig's {key} cannot be read: {error}") from None


def _obtained(context: KubeContext, kubeconfig: str | None) -> KubeLogin:
    user = context.user
    identity = "\n".join(filter(None, (pem(user, "client-certificate"), pem(user, "client-key"))))
    if user.get("tokenFile"):  # A pod's token is replaced every hour.
        return KubeLogin(f"Bearer {pem(user, 'tokenFile').strip()}", identity, time.time() + 60)
    if user.get("token"):
        return KubeLogin(f"Bearer {user['token']}", identity)
    if user.get("username"):
        pair = ":".join((user["username"], user.get("password", "")))
        return KubeLogin(f"Basic {base64.b64encode(pair.encode()).decode()}", identity)
    if user.get("auth-provider"):
        return _from_oidc(context, kubeconfig, identity)
    if user.get("exec") and not identity:
        return _from_plugin(context)
    return KubeLogin(identity=identity)


def _cluster_info(cluster: Json) -> Json:
    """Describe the cluster as an ExecCredential does."""
    extensions = {entry["name"]: entry["extension"] for entry in cluster.get("extensions") or ()}
    info: Json = {key: cluster[key] for key in ("server", "tls-server-name", "proxy-url") if key in cluster}
    info |= present(config=extensions.get("client.authentication.k8s.io/exec"))
    authority = pem(cluster, "certificate-authority")
    info["certificate-authority-data"] = base64.b64encode(authority.encode()).decode()
    return info


def _in_exec_credential(status: Json) -> KubeLogin:
    identity = "\n".join(filter(None, map(status.get, ("clientCertificateData", "clientKeyData"))))
    authorization = f"Bearer {status['token']}" if status.get("token") or not identity else ""
    expiry = status.get("expirationTimestamp")
    return KubeLogin(authorization, identity, datetime.fromisoformat(expiry).timestamp() if expiry else math.inf)


def _from_plugin(context: KubeContext) -> KubeLogin:
    plugin = context.user["exec"]
    subject = f"The login plugin {plugin.get('command')} of context {context.name}"
    with ExitStack() as opened:
        terminal = None
        with suppress(OSError):  # Pulumi holds back what a program prints, and with it a prompt.
            terminal = opened.enter_context(Path("/dev/tty").open("wb", buffering=0))
        interactive = os.isatty(0) and plugin.get("interactiveMode") != "Never"
        info = _cluster_info(context.cluster)
        spec = {"interactive": interactive} | present(cluster=plugin.get("provideClusterInfo") and info)
        request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
        variables = {entry["name"]: str(entry["value"]) for entry in plugin.get("env") or ()}
        try:
            done = subprocess.run(
                [plugin["command"], *map(str, plugin.get("args") or ())],
                env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=terminal,
                check=True,
            )
            return _in_exec_credential(json.loads(done.stdout)["status"])
        except FileNotFoundError:
            raise Unreachable(f"{subject} is not found. {plugin.get('installHint') or 'Install it'}".strip()) from None
        except subprocess.CalledProcessError as error:
            raise Unreachable(f"{subject} failed with exit code {error.returncode}. Log in again") from None
        except (OSError, AttributeError, KeyError, TypeError, ValueError):
            raise Unreachable(f"{subject} cannot be run, or gives no ExecCredential. Check it with kubectl") from None


def _from_oidc(context: KubeContext, kubeconfig: str | None, identity: str) -> KubeLogin:
    """Have Helm renew an expired token. It uses kubectl's lock on the kubeconfig, and saves the next refresh token."""
    name = context.user["auth-provider"].get("name")
    if name != "oidc":
        raise Unreachable(
            f"Context {context.name} uses the auth-provider {name}, which kubectl has dropped. Use its plugin"
        )

    def stored() -> KubeLogin:
        user = kubeconfigs.load(context.name, kubeconfig).user
        token = dig(user, "auth-provider", "config", "id-token") or ""
        with suppress(IndexError, KeyError, TypeError, ValueError):
            claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
            return KubeLogin(f"Bearer {token}", identity, claims["exp"])
        return KubeLogin(expires=0)

    expired = f"The OIDC token of context {context.name} has expired"
    if stored().expires <= time.time():
        if kubeconfig and is_kubeconfig_content(kubeconfig):
            raise Unreachable(f"{expired}, and a kubeconfig in the stack could not keep the next. Use a file")
        environment = os.environ | present(KUBECONFIG=kubeconfig)
        with suppress(OSError):
            subprocess.run(
                ["helm", "list", "--max=1", f"--kube-context={context.name}"], env=environment, capture_output=True
            )
    login = stored()
    if login.expires <= time.time():
        raise Unreachable(f"{expired}, and Helm could not refresh it. Run any kubectl command, or log in again")
    return login
