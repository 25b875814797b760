"""The checks of a first install: nothing of someone else's is taken over without `adopt`."""

from collections.abc import Iterator

from airm_connect.cluster import reconcilers
from airm_connect.cluster.owners import Owner, applied_by_a_stack
from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json, name_of
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.install import Install
from airm_connect.parts.registry import PARTS
from airm_connect.preflight import presence


def obstacles(install: Install, view: View) -> Iterator[Finding]:
    """Find what is in the way of a part that the stack is about to make its own."""
    key, title = f"components.{install.part.key}", install.part.title
    for obj in install.objects:
        live = view.find(obj)
        if not live or applied_by_a_stack(live):
            continue
        owner = reconcilers.owner(view, live)
        if owner not in (Owner("plain manifests"), Owner("Helm", install.release)) or not install.settings.adopt:
            message = f"{obj['kind']} {name_of(obj)} exists, from {owner}."
            yield Finding("stop", title, message, _way_past(obj, key, owner), code="object-in-the-way")
    release = view.helm.get(install.release)
    if release and install.settings.adopt and install.settings.mode != "external":
        version = install.part.version(view.installed(release).version)
        if version != install.version:
            # Adopting is an install to Helm, which skips the chart's upgrade hooks.
            yield Finding(
                "stop",
                title,
                f"The release is at {version}.",
                f"Set {key}.version to that, and upgrade afterwards.",
                code="adopt-version",
            )


def _way_past(obj: Json, key: str, owner: Owner) -> str:
    adoptable = owner.tool == "plain manifests"
    if obj["kind"] not in ("DeviceConfig", "DaemonSet"):
        return f"Remove it, or set {key}.adopt to take it over." if adoptable else "Have its owner remove it."
    # Removing one of these would take the GPUs from running work.
    return f"Set {key}.adopt to take it over." if adoptable else f"Set {key}.mode to external, to leave it as it is."


def prerequisites(install: Install, context: PreflightContext) -> Iterator[Finding]:
    """Stop a first install that needs a reused part which is down. Otherwise that part only gets a warning."""
    for need in install.part.needs:
        needed = PARTS[need.part]
        stands = context.decision(need.part).reused and context.reused_before(need.part)
        if not (stands and need.stage == "running"):
            continue
        if down := presence.unavailable(needed, context.view):
            message = f"It needs {needed.title}, and {down} has no available pod."
            yield Finding("stop", install.part.title, message, "Have that part's owner repair it.", code="unusable")
