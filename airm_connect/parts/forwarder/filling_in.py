"""What a forwarder can take only from its config file, but no ConfigMap can hold: a secret URL, and the pod's address.

The ConfigMap holds a placeholder, and an init container writes the real config into memory. An export's Secret then
needs only the URL, and not a copy of the config.
"""

from airm_connect.kube.manifests import Json, present
from airm_connect.parts.forwarder.pipeline import CONFIG_FOLDER, SECRET_FOLDER, URL_PLACEHOLDER
from airm_connect.parts.kit import pods

ADDRESS_PLACEHOLDER = "@podAddress@"
_TEMPLATE_FOLDER = "/etc/forwarder-template"
# Only the first match, which is the URL in every config: a user name comes later. Not `sub`, which expands "&".
_FILL_IN_URL = f"""\
NR == FNR {{ url = $0; next }}
!filled && (at = index($0, "{URL_PLACEHOLDER}")) {{
  $0 = substr($0, 1, at - 1) url substr($0, at + {len(URL_PLACEHOLDER)})
  filled = 1
}}
{{ print > target }}
"""
_FILL_IN_ADDRESS = f"""\
BEGIN {{ address = ENVIRON["POD_IP"]; if (index(address, ":")) address = "[" address "]" }}
{{ sub(/{ADDRESS_PLACEHOLDER}/, address); print > target }}
"""


def url(pod: Json, config_file: str) -> Json:
    return _templated(pod, config_file, "url", [_FILL_IN_URL, f"{SECRET_FOLDER}/url"], {"secret": SECRET_FOLDER}, [])


def address(pod: Json, config_file: str) -> Json:
    return _templated(pod, config_file, "address", [_FILL_IN_ADDRESS], {}, [pods.OWN_ADDRESS])


def _templated(pod: Json, config_file: str, what: str, awk: list[str], mounts: Json, env: list[Json]) -> Json:
    """Return the pod, with its config volume as the template for the one that the forwarder reads."""
    mounts = {"template": _TEMPLATE_FOLDER, **mounts, "config": CONFIG_FOLDER}
    container = {
        "name": f"fill-in-{what}",
        "image": pods.BUSYBOX,
        "command": ["awk", "-v", f"target={CONFIG_FOLDER}/{config_file}", *awk, f"{_TEMPLATE_FOLDER}/{config_file}"],
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"memory": "64Mi"}},
        "volumeMounts": [{"name": name, "mountPath": folder} for name, folder in mounts.items()],
        "securityContext": pods.CONFINED,
    } | present(env=env)
    volumes = [volume | {"name": "template"} if volume["name"] == "config" else volume for volume in pod["volumes"]]
    in_memory = {"name": "config", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}
    return pod | {"initContainers": [container], "volumes": [*volumes, in_memory]}
