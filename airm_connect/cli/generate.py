"""Writes every generated page of a clone: python -m airm_connect.cli.generate"""

import re
from pathlib import Path

from airm_connect.cli import reference
from airm_connect.config import json_schema
from airm_connect.delivery.pages import config, findings, firewall, graph


def contents(root: Path) -> dict[str, str]:
    """Return what each generated file should hold, by its path. In the README, only the graph is generated."""
    readme = (root / "README.md").read_text(encoding="utf-8")
    return {
        "README.md": re.sub(r"(?s)(?<=```mermaid\n).*?(?=```)", lambda _: graph.mermaid(), readme),
        "docs/reference/commands.md": reference.markdown(),
        "docs/reference/config.md": config.markdown(),
        "docs/reference/findings.md": findings.markdown(),
        "docs/reference/firewall.md": firewall.markdown(),
        "docs/stack.schema.json": json_schema.text(),
    }


def write(root: Path) -> None:
    for path, text in contents(root).items():
        (root / path).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write(Path(__file__).parents[2])
