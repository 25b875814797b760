"""What a controller was started with: its flags, its variables and its config file."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from airm_connect.kube import documents, workloads
from airm_connect.kube.manifests import Json, dig, merge

_FALSE = ("false", "f", "0")
"""The spellings of false that Go's flags take, in lower case."""


class Argument(NamedTuple):
    """The value of one flag, variable or config key."""

    values: tuple[str, ...] = ()
    """The items of a list, or the one value. Empty where it is not set."""
    source: str = ""
    """The setting as its owner would find it, such as `--namespace=team-a`."""

    @property
    def is_off(self) -> bool:
        return bool(self.values) and self.values[-1].lower() in _FALSE

    @property
    def is_on(self) -> bool:
        return bool(self.values) and not self.is_off


@dataclass
class Arguments:
    workload: Json
    image: str | None
    """A pattern for the controller's image, which tells its container from a sidecar."""
    fetch: Callable[[str, str, str], Json | None]
    """`View.fetch`."""

    def get(self, flag: str, key: str = "") -> Argument:
        """Return a flag's value or, without the flag, the value at a dotted key of the config file."""
        if given := self._flags.get(flag):
            return _argument(given, f"--{flag}=")
        value = dig(self._config, *key.split(".")) if key else None
        if value is None:
            return Argument()
        return _argument(list(map(str, value if isinstance(value, list) else [value])), f"its config file's {key}: ")

    def variable(self, name: str) -> Argument:
        return _argument([self._variable(name) or ""], f"{name}=")

    @cached_property
    def words(self) -> list[str]:
        """Return the command line, with each `$(VARIABLE)` filled in as the kubelet does."""
        line = " ".join((*(self._container.get("command") or ()), *(self._container.get("args") or ())))
        return re.sub(r"\$\((\w+)\)", lambda found: self._variable(found[1]) or "", line).split()

    @cached_property
    def _container(self) -> Json:
        containers = workloads.containers(self.workload)
        named = [found for found in containers if self.image and re.search(self.image, found["image"])]
        return (named or [found for found in containers if "kube-rbac-proxy" not in found["image"]] or containers)[0]

    @cached_property
    def _flags(self) -> dict[str, list[str]]:
        flags = defaultdict(list)
        for word, following in pairwise([*self.words, "--"]):
            if not (flag := re.fullmatch(r"(--?)([\w-]+)(?:=(.*))?", word)):
                continue
            dashes, name, value = flag.groups()
            if value is None:
                value = "true" if following.startswith(dashes) else following
            flags[name].append(value.strip("'\""))
        return flags

    def _variable(self, name: str) -> str | None:
        entry: Json = next((found for found in self._container.get("env") or () if found["name"] == name), {})
        if reference := dig(entry, "valueFrom", "configMapKeyRef"):
            return self._data(reference["name"]).get(reference["key"])
        field = dig(entry, "valueFrom", "fieldRef", "fieldPath") or ""
        if annotation := re.fullmatch(r"metadata\.annotations\['(.*)'\]", field):  # OLM passes the namespaces so.
            return workloads.pod_annotations(self.workload).get(annotation[1])
        return self.workload["metadata"]["namespace"] if field == "metadata.namespace" else entry.get("value")

    @cached_property
    def _config(self) -> Json:
        config: Json = {}
        for text in self._mounted_files():
            config = merge(config, documents.in_text(f"{text}\n") or {})
        return config

    def _mounted_files(self) -> Iterator[str]:
        for volume in dig(self.workload, "spec", "template", "spec", "volumes") or ():
            if name := dig(volume, "configMap", "name"):
                yield from self._data(name).values()

    def _data(self, config_map: str) -> Json:
        return dig(self.fetch("configmaps", self.workload["metadata"]["namespace"], config_map), "data") or {}


def _argument(texts: list[str], prefix: str) -> Argument:
    text = ",".join(texts)
    return Argument(tuple(filter(None, text.split(","))), prefix + text)
