"""The stack's `imageMirror`, and its login as pull secrets."""

import json

from pydantic import SecretStr

from airm_connect.charts.images import Mirror
from airm_connect.config.settings import Site
from airm_connect.kube.manifests import Json, manifest


def mirror_for(site: Site, user: str) -> Mirror | None:
    if not site.image_mirror:
        return None
    # Each user has a pull secret of its own, since parts may share a namespace.
    return Mirror(site.image_mirror, f"{user}-image-mirror" if site.image_mirror_password else "")


def pull_secrets(site: Site, mirror: Mirror, namespace: str) -> list[Json]:
    if not site.image_mirror_password:
        return []
    login = {"username": site.image_mirror_username, "password": site.image_mirror_password.get_secret_value()}
    data = {".dockerconfigjson": SecretStr(json.dumps({"auths": {mirror.prefix.partition("/")[0]: login}}))}
    return [
        manifest("v1", "Secret", mirror.pull_secret, namespace, type="kubernetes.io/dockerconfigjson", stringData=data)
    ]


def image_value(mirror: Mirror, repository: str) -> Json:
    """Return the Helm value for a mirrored image, as most charts spell it."""
    return {"image": {"repository": mirror.image(repository)}}


def pull_secrets_value(mirror: Mirror) -> Json:
    return {"imagePullSecrets": [{"name": mirror.pull_secret}]} if mirror.pull_secret else {}
