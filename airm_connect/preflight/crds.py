"""Whether the cluster can take a part's CRDs. It refuses one that drops a version in which objects are stored."""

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
    """`pairs` holds each CRD as it is and as it would be."""
    part, version, running = install.part, install.version, upgrades.running(install.part, view)
    ahead, rewrite, remove = [], [], []
    for live, wanted in pairs:
        name, offered = live["metadata"]["name"], [each["name"] for each in wanted["spec"]["versions"]]
        if not (lost := set(dig(live, "status", "storedVersions") or ()) - set(offered)):
            continue
        storage = next(each["name"] for each in live["spec"]["versions"] if each["storage"])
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
        newer = next((each for each in (running, *part.versions) if versions.older(version, each)), None)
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
        namespaces = {obj["metadata"].get("namespace") for name in names for obj in view.objects_of(name)}
        if pods := [pod for pod in work.gpu_pods(view) if {None, pod["metadata"]["namespace"]} & namespaces]:
            fix, commands = f"{stay} let {work.named(pods)} end first: those objects would have to be deleted.", ()
        yield stop(entries, fix, commands, code="stored-version-gone")


def _rank(api_version: str) -> tuple[int, int, int]:
    match = re.fullmatch(r"v(\d+)(?:(alpha|beta)(\d+))?", api_version)
    return (int(match[1]), ("alpha", "beta", None).index(match[2]), int(match[3] or 0)) if match else (0, 0, 0)


def _rewriting(crd: str, storage: str) -> str:
    """Any write stores an object again, and an empty patch changes nothing else."""
    each = f"kubectl get {crd} -A --no-headers -o custom-columns=:metadata.name,:metadata.namespace"
    write = f'kubectl patch {crd} "$name" -n "$namespace" --type=merge -p {{}}'
    status = shlex.quote(json.dumps({"status": {"storedVersions": [storage]}}))
    return (
        f"{each} | while read -r name namespace; do {write} || exit; done &&\n"
        f"kubectl patch crd {crd} --subresource=status --type=merge -p {status}"
    )


def _removing(crd: str) -> str:
    """Orphan what the objects own, such as Secrets, which deleting the CRD would delete too."""
    return (
        f"kubectl get {crd} -A -o yaml > saved-{crd}.yaml &&\n"
        f"kubectl delete {crd} -A --all --cascade=orphan && kubectl delete crd {crd}"
    )
