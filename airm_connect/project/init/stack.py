"""A new stack: its config is checked first, and it is made whole or not at all."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydantic import SecretStr

from airm_connect.charts import origins
from airm_connect.config import fields
from airm_connect.config.fields import Encrypted
from airm_connect.config.fields.credentials import read_in
from airm_connect.config.models import StackConfig, qualified
from airm_connect.config.schema import NAMESPACE
from airm_connect.errors import ConfigError, ConnectError, Problem
from airm_connect.kube import manifests
from airm_connect.kube.client import kubeconfigs
from airm_connect.kube.manifests import Json, dig, from_leaves, leaves, merge, nested, present
from airm_connect.parts.kit.part import Part
from airm_connect.parts.registry import PARTS
from airm_connect.project import stacks
from airm_connect.project.fleet import members
from airm_connect.project.init import snippet
from airm_connect.validation import load, stackfile
from airm_connect.validation.profiles import Layers

_SECRET_URLS = {"metrics.remoteWriteUrl": "metricsRemoteWriteUrl", "metrics.queryUrl": "metricsQueryUrl"}
"""The secret key that keeps each URL if it has a query, since the query may hold a credential."""


def full_key(key: str) -> str:
    return key if ":" in key.partition(".")[0] else f"{NAMESPACE}:{key}"


def _bare(key: str) -> str:
    return key.removeprefix(f"{NAMESPACE}:")


@dataclass
class Draft:
    project: Path
    shared: Json
    """The config that Pulumi.yaml gives every stack."""
    own: Json
    ahead: list[Part] = field(default_factory=list)
    """The parts to which the draft has given a version other than their default."""

    @classmethod
    def of(cls, project: Path, extends: Sequence[str] = ()) -> "Draft":
        """Start with today's versions, which a newer airm-connect does not move and a profile does."""
        draft = cls(project, stackfile.shared(project), present(**{full_key("extends"): list(extends)}))
        for key, part in PARTS.items():
            if part.version_for_init and draft.get(f"defaultVersions.{key}") is None:
                draft.ahead.append(part)
            draft.set_default(f"defaultVersions.{key}", part.version_for_init or part.versions[0])
        return draft

    def fit_versions(self) -> Iterator[str]:
        """Go back to a part's default version where the chart mirror has only that, and yield a note on each."""
        config = self.validated(credentials_to_come=True)
        for part in self.ahead:
            wanted, default = part.version_for_init, part.versions[0]
            is_named = self.get(f"components.{part.key}.version") or self.get(f"defaultVersions.{part.key}") != wanted
            if is_named or not config.chart_mirror:
                continue
            if not self._is_mirrored(config, part, wanted) and self._is_mirrored(config, part, default):
                self.set(f"defaultVersions.{part.key}", default)
                yield f"{part.title}: the chart mirror lacks {wanted}, so the stack gets {default}."

    def _is_mirrored(self, config: StackConfig, part: Part, version: str) -> bool:
        with suppress(ConnectError):
            return all(origins.fetch(config, self.project, source, version) for source in part.sources)
        return False

    def _layers(self, more: Json | None = None) -> Layers:
        return load.layered((more or {}) | self.shared | self.own, self.shared.keys() - self.own.keys())

    def get(self, path: str) -> object:
        return dig(self._layers().values, *_bare(path).split("."))

    def set(self, path: str, value: object) -> None:
        secret_key = _SECRET_URLS.get(_bare(path))
        if secret_key and isinstance(value, str) and "?" in value:
            self.set(secret_key, SecretStr(value))
            value = value.partition("?")[0]
        key = full_key(path).partition(".")[0]
        # A stack's key replaces the project's whole, so it starts as a copy of that, unless a profile has replaced it.
        base = self.own if _bare(key) in self._layers().from_profiles else self.shared | self.own
        self.own[key] = merge(base, nested(full_key(path), value))[key]

    def set_default(self, path: str, value: object) -> None:
        if self.get(path) is None:
            self.set(path, value)

    def kubeconfig(self) -> str | None:
        named = self.get("kubernetes:kubeconfig")
        source = fields.reveal(fields.checked("kubernetes:kubeconfig", fields.Kubeconfig, named)) if named else None
        return source and kubeconfigs.seen_from(self.project, source)

    def set_typed(self, path: str, text: str) -> None:
        """Set a value as `pulumi config set --path` reads it: to Helm, the text "false" would be true."""
        is_literal = "." in path and re.fullmatch(r"true|false|0|[1-9][0-9]{0,14}", text)
        self.set(path, json.loads(text) if is_literal else text)

    @property
    def registers(self) -> bool:
        return str(self.get("airm.register")).strip().lower() == "true"

    @property
    def agent_is_external(self) -> bool:
        return str(self.get("components.agent.mode")).strip().lower() == "external"

    @property
    def lacks_credentials(self) -> bool:
        return not (
            self.agent_is_external or self.registers or self.get("secretStore") or all(map(self.get, snippet.KEYS))
        )

    def validated(self, *, credentials_to_come: bool = False) -> StackConfig:
        awaited = snippet.KEYS if credentials_to_come and self.lacks_credentials else ()
        layers = self._layers({full_key(key): Encrypted() for key in awaited})
        return load.of_layers(layers, load.size_problems(self.shared | self.own), partial(read_in, self.project))

    def require_new_cluster_name(self, name: str) -> None:
        for stack in members.every(self.project):
            try:
                theirs = stackfile.read(self.project, stack).values.get(full_key("clusterName"))
            except ConfigError:  # No answer could put another stack's file right.
                continue
            if str(theirs).strip().lower() == name.lower():
                message = f"is taken by stack {stack}, and AIRM needs it unique, ignoring case. Choose another"
                raise ConfigError([Problem("--cluster-name", message)])

    def require_new_stack(self, stack: str) -> None:
        if not re.fullmatch(r"(\w[\w.-]*/){0,2}[\w.-]{1,100}", stack, re.ASCII):
            raise ConfigError([Problem("--stack", "must be up to 100 letters, digits, -, _ or .")])
        path = stackfile.path_of(self.project, stack)
        if path.exists():
            raise ConfigError([Problem("--stack", f"{path.name} exists, and stays as it is. Choose another name")])

    def create(self, stack: str, secrets_provider: str | None) -> Path:
        stack = qualified(str(self.get("organization") or "").strip(), stack)
        secrets = {key: value for key, value in self.own.items() if isinstance(value, SecretStr)}
        given = self._layers().from_profiles
        plain = from_leaves(
            ((key, *rest), value)
            for (key, *rest), value in leaves(self.own)
            if key not in secrets and dig(given, _bare(key), *rest) != value
        )
        path = stackfile.path_of(self.project, stack)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(manifests.dump({"config": plain}))
        with ExitStack() as undo:
            undo.callback(path.unlink, missing_ok=True)
            flags = [f"--secrets-provider={secrets_provider}"] if secrets_provider else []
            stacks.pulumi(self.project, "stack", "init", f"--stack={stack}", *flags)
            undo.callback(stacks.pulumi, self.project, "stack", "rm", f"--stack={stack}", "--yes")
            for key, secret in secrets.items():
                arguments = ("config", "set", "--secret", key, f"--stack={stack}")
                stacks.pulumi(self.project, *arguments, stdin=secret.get_secret_value())
            undo.pop_all()
        return path
