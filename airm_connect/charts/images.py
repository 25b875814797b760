"""Finds the images that objects name, wherever a chart puts them, and points them at a mirror."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from airm_connect.kube import workloads
from airm_connect.kube.manifests import CRD, Json, dig

_REFERENCE = re.compile(r"[\w.-]+(:\d+)?(/[\w.-]+)*(:[\w.-]+)?(@sha256:\w+)?")
_OPERANDS = (
    ("devicePlugin",),
    ("metricsExporter",),
    ("testRunner",),
    ("configManager",),
    ("commonConfig", "utilsContainer"),
)


def qualified(image: str) -> str:
    """Return the image's name with the registry that a container runtime assumes."""
    first, slash, _ = image.partition("/")
    if not (slash and (re.search(r"[.:]", first) or first == "localhost")):
        image = f"docker.io/{image}"
    return re.sub(r"^docker\.io/(?=[^/]+$)", "docker.io/library/", image)


def path_of(image: str) -> str:
    return qualified(image).partition("/")[2]


@dataclass(frozen=True)
class Mirror:
    prefix: str
    pull_secret: str = ""

    def holds(self, image: str) -> bool:
        return image.startswith(f"{self.prefix}/")

    def image(self, image: str) -> str:
        return image if self.holds(image) else f"{self.prefix}/{path_of(image)}"

    def apply(self, obj: Json) -> Json:
        mirrored: Json = _rewritten(obj, self.image)
        if not self.pull_secret:
            return mirrored
        secret = {"name": self.pull_secret}
        if pod := dig(workloads.template(mirrored), "spec"):
            listed = pod.get("imagePullSecrets") or []
            if secret not in listed:
                pod["imagePullSecrets"] = [*listed, secret]
        if obj["kind"] == "DeviceConfig":
            for path in _OPERANDS:
                if operand := dig(mirrored["spec"], *path):
                    operand["imageRegistrySecret"] = secret
        return mirrored


def named_in(objects: Iterable[Json]) -> set[str]:
    found: set[str] = set()

    def note(image: str) -> str:
        found.add(qualified(image))
        return image

    for obj in objects:
        _rewritten(obj, note)
    return found


def without_latest(objects: list[Json]) -> list[Json]:
    """Replace `latest` with the tag that the same objects give that image elsewhere. KServe hard-codes a `latest`."""
    tagged = (image.rpartition(":") for image in sorted(named_in(objects)))
    pinned = {f"{name}:latest": f"{name}:{tag}" for name, _, tag in tagged if tag != "latest"}
    return [_rewritten(obj, lambda image: pinned.get(qualified(image), image)) for obj in objects]


def _rewritten(data: Any, convert: Callable[[str], str], key: str = "") -> Any:
    """Return a copy of an object, with each image converted."""
    match data:
        case {"kind": str(kind)} if kind in (CRD, "Secret") and not key:
            return data
        case dict() if key == "driver":  # The site's own repository, which the operator pushes to.
            return data
        case {"name": str(name), "value": str(value)} if "IMAGE" in name and re.search("[/:]", value):
            return data | {"value": _rewritten(value, convert, "image")}
        case {"image": str(image), "defaultImageVersion": str(tag)} if ":" not in image:  # KServe's explainers.
            return data | {"image": convert(f"{image}:{tag}").removesuffix(f":{tag}")}
        case dict():
            return {name: _rewritten(value, convert, name) for name, value in data.items()}
        case list():
            return [_rewritten(item, convert, key) for item in data]
        case str() if re.fullmatch(r"image|\w+Image", key) and _REFERENCE.fullmatch(data):
            return convert(data)
        case str() if flag := re.fullmatch(r"(--[\w-]*image=)(.+)", data):
            return flag[1] + convert(flag[2])
        case str() if data.startswith("{") and "mage" in data:  # A ConfigMap's JSON.
            with suppress(ValueError):
                parsed = json.loads(data)
                converted = _rewritten(parsed, convert, key)
                return data if converted == parsed else json.dumps(converted, indent=2)
    return data
