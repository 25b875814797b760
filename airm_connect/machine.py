"""What the machine that runs airm-connect must be."""

import sys

from airm_connect.errors import ConnectError


def require_supported() -> None:
    if sys.platform == "win32":  # Helm's post-renderer is a shell script.
        raise ConnectError(
            "airm-connect does not run on native Windows. Install it, Pulumi and Helm in WSL: "
            "https://learn.microsoft.com/windows/wsl/install"
        )
