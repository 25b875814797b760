"""Small pieces of a pod spec."""

import functools
import hashlib
import json
from collections.abc import Mapping

from pydantic import SecretStr

from airm_connect.config.fields import reveal
from airm_connect.kube.manifests import Json

NOBODY = 65534
BUSYBOX = "docker.io/library/busybox:1.36"
OWN_ADDRESS: Json = {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
CONFINED: Json = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}


def literal(text: str) -> str:
    """Escape a container's argument or variable, in which Kubernetes would expand $(NAME) and $$."""
    return text.replace("$", "$$")


def env(variables: Mapping[str, object]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in variables.items()]


def restricted(container: Json, user: int) -> Json:
    """Return the spec of a pod that Pod Security's `restricted` admits."""
    identity = {"runAsNonRoot": True, "runAsUser": user, "runAsGroup": user, "fsGroup": user}
    return {
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": identity | {"seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container | {"securityContext": CONFINED}],
    }


def secret_digest(data: Mapping[str, str | SecretStr], salt: str) -> SecretStr:
    """Return a digest that restarts a pod when its Secret changes.

    The digest is slow to guess from, since more people may read pods than Secrets.
    """
    content = json.dumps({name: reveal(value) for name, value in data.items()}, sort_keys=True)
    return SecretStr(_slow_hash(content, salt))


@functools.lru_cache(maxsize=16)
def _slow_hash(content: str, salt: str) -> str:
    return hashlib.scrypt(content.encode(), salt=salt.encode(), n=2**14, r=8, p=1, dklen=16).hex()
