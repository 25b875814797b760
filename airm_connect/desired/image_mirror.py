"""Points a part's images at `imageMirror`, with its login."""

import json
from dataclasses import replace

from pydantic import SecretStr

from airm_connect.catalog import versions
from airm_connect.config.models import Site
from airm_connect.desired.install import Install
from airm_connect.images import Mirror
from airm_connect.manifests import Json, dig, manifest, merge, present


def mirror_for(site: Site, user: str) -> Mirror | None:
    """Each user has a pull secret of its own, since parts may share a namespace."""
    return (
        Mirror(site.image_mirror, f"{user}-image-mirror" if site.image_mirror_password else "")
        if site.image_mirror
        else None
    )


def pull_secrets(site: Site, mirror: Mirror, namespace: str) -> list[Json]:
    if not site.image_mirror_password:
        return []
    login = {"username": site.image_mirror_username, "password": site.image_mirror_password.get_secret_value()}
    data = {".dockerconfigjson": SecretStr(json.dumps({"auths": {mirror.prefix.partition("/")[0]: login}}))}
    return [
        manifest("v1", "Secret", mirror.pull_secret, namespace, type="kubernetes.io/dockerconfigjson", stringData=data)
    ]


def apply(install: Install, site: Site) -> Install:
    mirror = mirror_for(site, install.part.name)
    if not (mirror and install.part.controller):
        return install
    secrets = pull_secrets(site, mirror, install.namespace)
    if install.part.key == "kaiwo" and install.namespace != "kube-system":  # For its scheduler.
        secrets += pull_secrets(site, mirror, "kube-system")
    after = [mirror.apply(obj) for obj in install.after]
    for obj in after:
        if dig(obj, "spec", "driver", "enable"):
            obj["spec"]["driver"] = obj["spec"]["driver"] | {
                "imageBuild": {"baseImageRegistry": f"{mirror.prefix}/library"}
            }
    return replace(
        install,
        our_values=merge(install.our_values, _hook_values(install, mirror)),
        before=(*install.before, *secrets),
        after=tuple(after),
        last=tuple(map(mirror.apply, install.last)),
        image_mirror=mirror,
    )


def _hook_values(install: Install, mirror: Mirror) -> Json:
    """The post-renderer moves every other image, but it never sees a hook, or a pod that KMM makes."""
    name = mirror.pull_secret
    listed = present(imagePullSecrets=name and [{"name": name}])

    def image(repository: str) -> Json:
        return {"image": {"repository": mirror.image(repository)}}

    match install.part.key:
        case "certManager":
            return {"startupapicheck": image("quay.io/jetstack/cert-manager-startupapicheck")} | present(
                **{"global": listed}
            )
        case "gpuOperator":
            manager = image("docker.io/rocm/gpu-operator") | present(imagePullSecrets=name)
            values = {
                "controllerManager": {"manager": manager},
                "node-feature-discovery": image("registry.k8s.io/nfd/node-feature-discovery"),
            }
            if name:
                workers = {f"relatedImage{task}PullSecret": name for task in ("Build", "Sign", "Worker")}
                values["kmm"] = {"controller": {"manager": {"env": workers}}}
                if not versions.older(install.version, "1.5"):  # Without this, those keys break its templates.
                    values["global"] = listed
            return values
    return {}
