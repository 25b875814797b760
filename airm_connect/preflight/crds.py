"""The check of a part's CRDs. The API server refuses one that drops a version in which objects are stored."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator

from airm_connect.changes import upgrades
from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json, dig
from airm_connect.parts.kit import work
from airm_connect.parts.kit.install import Install


def stored_versions(install: Install, view: View, pairs: Iterable[tuple[Json, Json]]) -> Iterator[Finding]:
    """Check each CRD for stored versions that the run would drop. `pairs` holds it as it is and as it would be."""
    part, version = install.part, install.version
    running = upgrades.running(part, view)
    ahead, rewrite, remove = [], [], []
    for live, wanted in pairs:
        name = live["metadata"]["name"]
        offered = upgrades.version_names(wanted)
        lost = set(dig(live, "status", "storedVersions") or ()) - set(offered)
        if not lost:
            continue
        storage = upgrades.storage_version(live)
        entry = f"{name} ({', '.join(sorted(lost))})"
        if storage in offered:
            rewrite.append((entry, _rewriting(name, storage)))
        elif _rank(storage) > max(map(_rank, offered)):
            ahead.append(entry)
        else:
            remove.append((entry, name))

    def stop(entries: Iterable[str], fix: str, commands: Iterable[str] = (), *, code: str) -> Finding:
        message = f"{version} cannot read objects that are stored as {', '.join(entries)}."
        return Finding("stop", part.title, message, fix, "\n".join(commands), code=code)

    key = f"components.{part.key}.version"
    if ahead:
        newer = next((other for other in (running, *part.versions) if versions.older(version, other)), None)
        yield stop(
            ahead,
            f"A newer version has been installed here. Set {key} to {newer or 'that version'}.",
            code="stored-version-newer",
        )
    if rewrite:
        entries, commands = zip(*rewrite, strict=True)
        yield stop(entries, "Store them again in the current version:", commands, code="stored-version-old")
    if remove:
        entries, names = zip(*remove, strict=True)
        stay = f"Set {key} to {running}. Or" if running and running != version else "To go on,"
        fix = f"{stay} save the objects and delete their CRD; after the run, apply them in the new API version:"
        commands = tuple(map(_removing, names))
        objects = [obj for name in names for obj in view.objects_of(name)]
        namespaces = {obj["metadata"].get("namespace") for obj in objects}
        if pods := [pod for pod in work.gpu_pods(view) if {None, pod["metadata"]["namespace"]} & namespaces]:
            fix, commands = f"{stay} let {work.named(pods)} end first: those objects would have to be deleted.", ()
        yield stop(entries, fix, commands, code="stored-version-gone")


def _rank(api_version: str) -> tuple[int, int, int]:
    match = re.fullmatch(r"v(\d+)(?:(alpha|beta)(\d+))?", api_version)
    if not match:
        return 0, 0, 0
    return int(match[1]), ("alpha", "beta", None).index(match[2]), int(match[3] or 0)


def _rewriting(crd: str, storage: str) -> str:
    """Return commands that store each object again. Any write does that, and an empty patch changes nothing else."""
    listing = f"kubectl get {crd} -A --no-headers -o custom-columns=:metadata.name,:metadata.namespace"
    write = f'kubectl patch {crd} "$name" -n "$namespace" --type=merge -p {{}}'
    status = shlex.quote(json.dumps({"status": {"storedVersions": [storage]}}))
    return (
        f"{listing} | while read -r name namespace; do {write} || exit; done &&\n"
        f"kubectl patch crd {crd} --subresource=status --type=merge -p {status}"
    )


def _removing(crd: str) -> str:
    """Return commands that delete a CRD but orphan what its objects own, such as Secrets."""
    return (
        f"kubectl get {crd} -A -o yaml > saved-{crd}.yaml &&\n"
        f"kubectl delete {crd} -A --all --cascade=orphan && kubectl delete crd {crd}"
    )
