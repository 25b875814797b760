"""Helm's post-renderer, which applies an `Overlay`.

Its arguments are an image mirror's, if any. $AIRM_PATCHES, $AIRM_POLICY and $AIRM_UNPLACED may name files with the
rest.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

from airm_connect import machine
from airm_connect.charts import platforms, secret_patches, stored
from airm_connect.charts.overlay import Overlay
from airm_connect.kube import crd_text


def _given(variable: str) -> Any:
    file = os.environ.get(variable)
    return json.loads(Path(file).read_bytes()) if file else None


def main(arguments: list[str]) -> None:
    rows = secret_patches.received() or _given("AIRM_PATCHES") or ()
    policy, unplaced = _given("AIRM_POLICY"), _given("AIRM_UNPLACED")
    overlay = Overlay(
        stored.read_mirror(arguments) if arguments else None,
        [stored.read_patch(row) for row in rows],
        stored.read_rules(policy) if policy else None,
        platforms.EVERY_WORKLOAD if unplaced is None else tuple(unplaced),
    )
    published = crd_text.parse(sys.stdin.buffer.read().decode())
    sys.stdout.buffer.write(crd_text.dump_all(overlay.apply(published)).encode())


if __name__ == "__main__":
    machine.collect_garbage_rarely()
    main(sys.argv[1:])
