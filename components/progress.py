"""Says what a part is waiting for, since Helm and Pulumi report only that time ran out."""

import asyncio
import time
from contextlib import suppress

import pulumi

from airm_connect.cluster import waits
from airm_connect.config.settings import Site
from airm_connect.errors import ConnectError
from airm_connect.kube.client.api import Api
from airm_connect.parts.kit.install import Install

_watchers: set[asyncio.Task[None]] = set()  # The event loop keeps only weak references.


def explain_waits(site: Site, install: Install, previous: pulumi.Resource, release: pulumi.Resource) -> None:
    """Warn of each obstacle, from when `previous` is done until `release` is."""
    if not pulumi.runtime.is_dry_run():
        watcher = asyncio.ensure_future(_watch(site, install, previous))
        _watchers.add(watcher)
        release.urn.apply(lambda _: watcher.cancel())


async def _watch(site: Site, install: Install, previous: pulumi.Resource) -> None:
    await previous.urn.future()
    timeout, started = install.settings.timeout_seconds, time.monotonic()
    reported: set[str] = set()

    def look() -> set[str]:
        with suppress(ConnectError):
            return set(waits.why_stuck(Api.of(site), install.namespace, install.part.name))
        return set()

    # The engine stops listening when the release fails, so this has to be said before then.
    patience = min(120, timeout / 2)
    await asyncio.sleep(patience)
    while time.monotonic() < started + 3 * timeout:  # Hooks have timeouts of their own.
        for obstacle in sorted(await asyncio.to_thread(look) - reported):
            reported.add(obstacle)
            pulumi.warn(f"{install.part.title} is waiting for {obstacle}")
        await asyncio.sleep(patience / 8)
