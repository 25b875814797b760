"""Nothing of someone else's is taken over without `adopt`."""

from collections.abc import Iterator

from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import name_of
from airm_connect.kube.owners import applied_by_a_stack, owner_of
from airm_connect.kube.view import View
from airm_connect.parts.kit.install import Install


def findings(install: Install, view: View) -> Iterator[Finding]:
    """For a part that the stack is about to make its own."""
    key, title = f"components.{install.part.key}", install.part.title
    for obj in install.objects:
        live = view.find(obj)
        if not live or applied_by_a_stack(live):
            continue
        owner = owner_of(live)
        if owner.tool != "plain manifests" or not install.settings.adopt:
            or_adopt = f", or set {key}.adopt to take it over" if owner.tool == "plain manifests" else ""
            yield Finding(
                "stop",
                title,
                f"{obj['kind']} {name_of(obj)} exists, from {owner}.",
                f"Remove it{or_adopt}.",
                code="object-in-the-way",
            )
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
