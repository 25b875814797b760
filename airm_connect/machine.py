"""What airm-connect asks of its machine and its interpreter."""

import atexit
import gc
import sys

from airm_connect.errors import ConnectError


def require_supported() -> None:
    if sys.platform == "win32":  # Helm's post-renderer is a shell script.
        raise ConnectError(
            "airm-connect does not run on native Windows. Install it, Pulumi and Helm in WSL: "
            "https://learn.microsoft.com/windows/wsl/install"
        )


def collect_garbage_rarely() -> None:
    """Spare a short-lived process the search for cycles. Its many objects, from imports and charts, form few."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # Or Python would search every object as it exits, for a tenth of a second.
