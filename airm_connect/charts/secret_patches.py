"""Hands patches that hold secret text to Helm's post-renderer.

Pulumi's provider starts the post-renderer, so the program can give it no variable and no input, and a file or an
argument would show the text. The program serves the patches on a private socket instead, for as long as it runs.
"""

import atexit
import json
import os
import shutil
import socket
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from airm_connect.charts import stored
from airm_connect.kube.manifests import revealed
from airm_connect.kube.patches import Patch

VARIABLE = "AIRM_SECRET_PATCHES"


def serve(patches: Iterable[Patch]) -> str:
    """Start serving the patches, and return the socket's path."""
    content = json.dumps(revealed(list(map(stored.patch_row, patches))), sort_keys=True).encode()
    folder = tempfile.mkdtemp(prefix="airm-")  # Only this user may enter it.
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    path = str(Path(folder, "patches"))
    server = socket.create_server(path, family=socket.AF_UNIX)

    def answer() -> None:
        while True:
            with server.accept()[0] as client, suppress(OSError):
                client.sendall(content)

    threading.Thread(target=answer, daemon=True).start()
    return path


def received() -> Any:
    """Fetch the patches, as rows. None if this release has none with secret text."""
    if not (path := os.environ.get(VARIABLE)):
        return None
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(path)
        with client.makefile("rb") as stream:
            return json.load(stream)
