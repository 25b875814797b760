"""A remote-write URL that is a secret.

Prometheus can take its URL only from its config file. So the ConfigMap holds a placeholder, and an init container
writes the real config into memory. An export's Secret then needs only the URL, and not a copy of the config.
"""

from airm_connect.kube.manifests import Json
from airm_connect.parts.forwarder.pipeline import CONFIG_FOLDER, SECRET_FOLDER, URL_PLACEHOLDER
from airm_connect.parts.kit import pods

_TEMPLATE_FOLDER = "/etc/forwarder-template"
# Only the first match, which is the URL in every config: a user name comes later. Not `sub`, which expands "&".
_FILL_IN = f"""\
NR == FNR {{ url = $0; next }}
!filled && (at = index($0, "{URL_PLACEHOLDER}")) {{
  $0 = substr($0, 1, at - 1) url substr($0, at + {len(URL_PLACEHOLDER)})
  filled = 1
}}
{{ print > target }}
"""


def filling_in(pod: Json, config_file: str) -> Json:
    """Return the pod, with its config volume as the template for the one that the forwarder reads."""
    files = [f"{SECRET_FOLDER}/url", f"{_TEMPLATE_FOLDER}/{config_file}"]
    mounts = {"template": _TEMPLATE_FOLDER, "secret": SECRET_FOLDER, "config": CONFIG_FOLDER}
    container = {
        "name": "fill-in-url",
        "image": pods.BUSYBOX,
        "command": ["awk", "-v", f"target={CONFIG_FOLDER}/{config_file}", _FILL_IN, *files],
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"memory": "64Mi"}},
        "volumeMounts": [{"name": name, "mountPath": folder} for name, folder in mounts.items()],
        "securityContext": pods.CONFINED,
    }
    volumes = [volume | {"name": "template"} if volume["name"] == "config" else volume for volume in pod["volumes"]]
    in_memory = {"name": "config", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}
    return pod | {"initContainers": [container], "volumes": [*volumes, in_memory]}
