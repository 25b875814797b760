"""What Pod Security does in a namespace that names no level. No API shows that, so dry runs have to."""

import re

from airm_connect.cluster.view import View
from airm_connect.kube.manifests import Json, manifest
from airm_connect.kube.namespaces import POD_SECURITY_LABEL, has_our_label
from airm_connect.kube.pod_security import LEVELS, PodSecurity
from airm_connect.parallel import parallel_map
from airm_connect.parts.kit import pods
from airm_connect.parts.kit.record import Facts

_VIOLATION = re.compile(r'violates PodSecurity "(\w+)')
_AFTER_POD_SECURITY = re.compile("denied|quota")
"""A refusal by a policy, a webhook or a quota, which see only the pods that Pod Security has admitted."""
_BEYOND_BASELINE = re.compile(r'"baseline|must not include|privileged \(|hostPath|host namespaces')
_SAMPLES = 3
"""The number of namespaces to ask, since the site may have exempted some."""


def facts(view: View, recalled: Facts) -> Json:
    """Return the fields of `Facts` about Pod Security. They stay as recalled if no dry run can tell."""
    names = _unlabelled(view)[:_SAMPLES]
    found = zip(parallel_map(lambda name: _level_in(view, name), names), names, strict=True)
    default, name = min(((level, name) for level, name in found if level), key=_by_level, default=(None, ""))
    if not default:
        return recalled.model_dump(include={"default_pod_security", "injects_privileges"})
    # Only a container that the site's admission has added can get a confined pod refused.
    refusal = "" if default == "privileged" else view.server.create(_pod(name)).refusal
    injects = bool(_VIOLATION.search(refusal) and _BEYOND_BASELINE.search(refusal))
    return {"default_pod_security": default, "injects_privileges": injects}


def _by_level(found: tuple[PodSecurity, str]) -> int:
    return LEVELS.index(found[0])


def _unlabelled(view: View) -> list[str]:
    """List the namespaces with no level, those that are most like a new one of ours first."""

    def unlikeness(namespace: Json) -> tuple[bool, ...]:
        name = namespace["metadata"]["name"]
        return name != "default", not has_our_label(namespace), name.startswith("kube-")

    ordered = (namespace["metadata"] for namespace in sorted(view.namespaces, key=unlikeness))
    names = (metadata["name"] for metadata in ordered if POD_SECURITY_LABEL not in metadata.get("labels", {}))
    return [name for name in names if name != "kube-system"]


def _level_in(view: View, namespace: str) -> PodSecurity | None:
    answer = view.server.create(_pod(namespace, hostNetwork=True))
    if violation := _VIOLATION.search(answer.refusal):
        return "baseline" if violation[1] == "baseline" else "restricted"
    return "privileged" if answer.stored or _AFTER_POD_SECURITY.search(answer.refusal) else None


def _pod(namespace: str, **more: object) -> Json:
    spec = pods.restricted({"name": "probe", "image": pods.BUSYBOX}, pods.NOBODY) | more
    return manifest("v1", "Pod", "airm-connect-dry-run", namespace, spec=spec)
