"""The README of an export: the Secrets to make, the requirements, the hooks that are left out, and removal."""

import shlex
from collections.abc import Iterable

from airm_connect import markdown
from airm_connect.export.lock import ExportLock
from airm_connect.export.stages import Stages
from airm_connect.kube import manifests
from airm_connect.kube.manifests import Json, manifest, present
from airm_connect.parts.kit.install import Install
from airm_connect.parts.registry import PARTS

_COMMON_KEYS = {".dockerconfigjson": "the login to imageMirror, as `kubectl create secret docker-registry` writes it"}


def template(install: Install, secret: Json) -> Json:
    """Return the Secret with a description in place of each value that is not the stack's plain config."""
    known = {**_COMMON_KEYS, **install.part.secret_keys}
    public = {key: value for key, value in secret.get("stringData", {}).items() if isinstance(value, str)}
    described = {
        key: f"<{known.get(key, 'as its chart makes it')}>" for key in secret.get("stringData") or secret["data"]
    }
    name, namespace = secret["metadata"]["name"], secret["metadata"]["namespace"]
    return manifest("v1", "Secret", name, namespace, **present(type=secret.get("type")), stringData=described | public)


def text(lock: ExportLock, stages: Stages, requirements: str, removal: Iterable[str]) -> str:
    gate = shlex.join(["airm-connect", "preflight", "--destroy", "--stack", lock.stack])
    sections = [
        f"# Stack {lock.stack}\n\n`airm-connect export` writes this folder, so change the stack and export it again.\n"
        "To start, run `kubectl apply -k` on this folder, or have your Git tool apply it.\n\n"
    ]
    if stages.supplied:
        secrets = manifests.dump_all(template(install, secret) for install, secret in stages.supplied).rstrip()
        sections += (
            "## Secrets to make\n\nKeep them out of this folder. A part waits until its Secret is there.\n\n",
            markdown.fenced(secrets, "yaml"),
        )
    sections += ("## Requirements\n\n", requirements)
    if stages.hooks:
        sections.append("## Helm hooks that are left out\n\n")
        for key, hooks in stages.hooks.items():
            jobs = sorted(obj["metadata"]["name"] for obj in hooks if obj["kind"] == "Job") or ["no Job"]
            reason = PARTS[key].without_hooks or "Nothing takes their place: see whether this version needs them."
            sections.append(f"- {PARTS[key].title} ({', '.join(jobs)}). {reason}\n")
        sections.append("\n")
    sections += (
        "## Removal\n\nSuspend whatever applies this folder, and run this in the stack's project. It stops at the "
        "first command if the removal would do harm. Then remove the folder from Git.\n\n",
        markdown.fenced(" &&\n".join([gate, *removal, "airm-connect clean-up --context CONTEXT"]), "sh"),
    )
    return "".join(sections).rstrip() + "\n"
