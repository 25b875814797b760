"""No harm without consent: whatever would end work, lose something or cut the cluster off needs its token."""

import hashlib
import json
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from airm_connect.findings.finding import Finding

HARMS = {
    "queue": "Kaiwo deletes or overwrites queues that are not AIRM's.",
    "overwrite": "Fields or Helm values that the site has set are overwritten.",
    "helm-upgrade": "Someone's `helm upgrade` is undone.",
    "rename": "The cluster gets another name in AIRM, and loses its metric history.",
    "cluster-id": "The agent connects as another cluster, away from its projects.",
    "broker": "The agent connects to another broker.",
    "driver": "The GPU Operator stops managing a driver that stays loaded.",
    "drain": "A change of driver drains or reboots nodes, or reloads the driver under running work.",
    "driver-upgrade": "The GPU Operator loses track of a driver upgrade that is under way, or has failed.",
    "pool": "Nodes leave a DeviceConfig, and lose its device plugin, exporter or driver.",
    "partition": "Nodes are partitioned without a drain: their profile changes, or one that failed is tried again.",
    "mixed": "GPUs get resource names that AIRM does not count.",
    "toleration": "The device plugin leaves nodes whose taint it no longer tolerates.",
    "one-way": "An upgrade stores objects in a form that the earlier version cannot read.",
    "downgrade": "A part goes to an older version, CRDs included.",
    "retention": "The built-in store deletes its older samples.",
    "store": "The built-in store goes, and AIRM can no longer read its samples.",
    "gpu-work": "A removal takes the GPUs, or a controller, from running work.",
    "unload": "A removal unloads a driver that the GPU Operator manages.",
    "dependants": "Something that stays depends on a part that is removed.",
    "unchecked": "An offline export makes a change that only the cluster could show to be harmless.",
}
"""The code of each finding that a token accepts. A token starts with its code."""

_ONE_TOKEN_A_LOSS = ("queue", "overwrite", "driver", "pool")
"""The codes for which stack files of release 0.3.0 hold a token for each object."""


class Loss(NamedTuple):
    what: str
    """The object and what it loses, for people, such as `ClusterQueue research`."""
    uid: str
    change: str
    """The old and the new value. The text must be the same from a preview to its `up`, and hold no secret."""
    lost: Collection[str] = ()
    """The nodes, projects or fields that the change reaches, so that the token covers no others. Never pods."""
    change_in_0_3_0: str = ""
    """The change as that release's tokens spell it, where that differs."""


class Harm(NamedTuple):
    code: str
    subject: str
    message: str
    """The start of a sentence, which the list of losses ends."""
    fix: str
    losses: tuple[Loss, ...]
    commands: str = ""
    """The commands that go with the fix."""
    fix_for_export: str = ""

    @property
    def sentence(self) -> str:
        return f"{self.message}: {', '.join(loss.what for loss in self.losses)}."

    def token(self, cluster_uid: str) -> str:
        described = sorted((loss.uid, loss.change, *sorted(loss.lost)) for loss in self.losses)
        return _token(self.code, cluster_uid, [text for loss in described for text in loss])

    def is_accepted(self, accepted: Collection[str], cluster_uid: str) -> bool:
        def has_own_token(loss: Loss) -> bool:
            changes = (loss.change, loss.change_in_0_3_0)
            return any(_token(self.code, cluster_uid, [loss.uid, change]) in accepted for change in changes)

        if self.token(cluster_uid) in accepted:
            return True
        return self.code in _ONE_TOKEN_A_LOSS and all(map(has_own_token, self.losses))


def _token(code: str, cluster_uid: str, texts: Sequence[str]) -> str:
    """Make a token. The code comes first, so that a reviewer knows what it is for and YAML never reads a number."""
    return f"{code}-{hashlib.sha256(json.dumps([code, cluster_uid, *texts]).encode()).hexdigest()[:12]}"


Request = Callable[[Sequence[str]], str]
"""A function that spells how a user gives these tokens on one route."""


def in_stack(stack: str) -> Request:
    return lambda tokens: shlex.join(["pulumi", "config", "set", "accept", ",".join(tokens), "--stack", stack])


def in_stack_file(tokens: Sequence[str]) -> str:
    return f"# Under `config` in the stack's file:\nairm-connect:accept: {','.join(tokens)}"


def settle(
    results: Iterable[Finding | Harm],
    accepted: Collection[str],
    cluster_uid: str,
    request: Request,
    *,
    exported: bool = False,
) -> list[Finding]:
    """Turn each harm into a warning if it is accepted, and otherwise into a stop with the command that accepts all."""
    results = list(results)
    harms = {result.token(cluster_uid): result for result in results if isinstance(result, Harm)}
    command = request(sorted(harms))
    findings = [result.for_export() if exported else result for result in results if isinstance(result, Finding)]
    for token, harm in harms.items():
        if harm.is_accepted(accepted, cluster_uid):
            findings.append(Finding("warn", harm.subject, f"Accepted: {harm.sentence}", code=harm.code, token=token))
            continue
        advice = (exported and harm.fix_for_export) or harm.fix
        fix = f"{advice} To go on, accept the loss{' with the last of these commands' if harm.commands else ''}:"
        change = "\n".join(filter(None, (harm.commands, command)))
        findings.append(Finding("stop", harm.subject, harm.sentence, fix, change, code=harm.code, token=token))
    return findings
