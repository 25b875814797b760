"""How the Pulumi program hands its findings to the command that started it, since Pulumi's log keeps only text."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from airm_connect.findings.finding import Finding

FILE_VARIABLE = "AIRM_FINDINGS_FILE"
REHEARSAL_VARIABLE = "AIRM_PREVIEW_AS_UP"
"""The variable that makes a preview stop wherever `up` would, when an `up` with the same credentials will follow."""


def rehearsing() -> bool:
    return bool(os.environ.get(REHEARSAL_VARIABLE))


def write(findings: Iterable[Finding]) -> None:
    """Write the findings to the file that the environment names, if it names one."""
    if path := os.environ.get(FILE_VARIABLE):
        Path(path).write_text(json.dumps([finding.as_json() for finding in findings]))


def read(path: Path) -> list[Finding]:
    return [Finding(**entry) for entry in json.loads(path.read_text())]
