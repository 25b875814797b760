"""No loss without consent: whatever would delete or overwrite what this stack did not write needs its token."""

import hashlib
import json
import shlex
from collections.abc import Collection, Iterable
from typing import NamedTuple

from airm_connect.findings.finding import Finding


class Loss(NamedTuple):
    what: str
    """For people, such as `ClusterQueue research`."""
    uid: str
    change: str
    """What happens to the object. It must be the same from a preview to its `up`, and hold no secret."""


class Harm(NamedTuple):
    code: str
    subject: str
    message: str
    """The list of losses follows it."""
    fix: str
    losses: tuple[Loss, ...]
    commands: str = ""
    """What goes with the fix."""

    def token(self, loss: Loss, cluster_uid: str) -> str:
        """It starts with the code, so that a reviewer knows what it is for and YAML never reads it as a number."""
        digest = hashlib.sha256(json.dumps([self.code, cluster_uid, loss.uid, loss.change]).encode())
        return f"{self.code}-{digest.hexdigest()[:12]}"


def settle(results: Iterable[Finding | Harm], accepted: Collection[str], cluster_uid: str, stack: str) -> list[Finding]:
    """Each harm becomes a warning for what the stack accepts, and a stop for the rest."""
    results = list(results)
    harms = [each for each in results if isinstance(each, Harm)]
    tokens = sorted({harm.token(loss, cluster_uid) for harm in harms for loss in harm.losses})
    command = shlex.join(["pulumi", "config", "set", "accept", ",".join(tokens), "--stack", stack])
    findings = [each for each in results if isinstance(each, Finding)]
    for harm in harms:
        given = [loss.what for loss in harm.losses if harm.token(loss, cluster_uid) in accepted]
        asked = [loss.what for loss in harm.losses if harm.token(loss, cluster_uid) not in accepted]
        if given:
            findings.append(Finding("warn", harm.subject, f"Accepted: {harm.message}: {', '.join(given)}."))
        if asked:
            fix = f"{harm.fix} To go on, accept the loss with the last of these commands:"
            change = "\n".join(filter(None, (harm.commands, command)))
            findings.append(Finding("stop", harm.subject, f"{harm.message}: {', '.join(asked)}.", fix, change))
    return findings
