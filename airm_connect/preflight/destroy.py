"""The checks before a removal, for `pulumi destroy` itself and for `preflight --destroy`."""

import os
import re
import shlex
from collections.abc import Sequence

from airm_connect.cluster import identity, marks
from airm_connect.cluster import view as cluster_view
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.findings import consent
from airm_connect.findings.finding import Finding
from airm_connect.kube.client.api import Api
from airm_connect.parts.kit.checks import Results
from airm_connect.parts.kit.record import Record
from airm_connect.parts.registry import EVERY_PART
from airm_connect.preflight import removal

ACCEPT = "AIRM_ACCEPT"


def stops(api: Api, stack: str, owner: str, only: str) -> list[Finding]:
    """Check the removal of what `owner` has marked: all of it, or `only` the part of that key."""
    view = cluster_view.read(api)
    owned = {key: mark for key, mark in marks.read(api).items() if mark.owner == owner}
    parts = [part for part in EVERY_PART if not only or only in (part.key, part.objects_mark)]
    results = removal.findings(view, owned, parts, stack if owner == stack else "")
    findings = _settled(results, view, ["pulumi", "destroy", "--stack", stack])
    return [finding for finding in findings if finding.level == "stop"]


def findings(config: StackConfig, record: Record, stack: str) -> list[Finding]:
    view = cluster_view.read(Api.of(config), with_pods=True)
    # The outputs still name our parts once the marks are gone.
    owned: removal.Owned = {**{key: part for key, part in record.parts.items() if part.ours}, **view.marked}
    command = ["airm-connect", "preflight", "--destroy"] if record.facts.exported else ["pulumi", "destroy"]
    if stack:
        command += ["--stack", stack]
    found: list[Finding] = []
    try:
        identity.require_same_cluster(config.context, record.cluster_uid or view.uid, view.uid)
        if owned:
            found += _settled(removal.findings(view, owned), view, command, exported=record.facts.exported)
        for part in EVERY_PART:
            found += part.removal.outside_cluster(config, record)
        if not record.facts.exported:
            identity.require_claim(view.marked.get(marks.CLAIM), record.claim or None, view.uid)
    except identity.WrongCluster as error:
        found.insert(0, Finding("stop", "Cluster", str(error), code="wrong-cluster"))
    return found or [Finding("ok", "Cluster", "This stack has installed no controller here.", code="nothing-installed")]


def _settled(results: Results, view: View, command: Sequence[str], *, exported: bool = False) -> list[Finding]:
    accepted = re.split(r"[\s,;]+", os.environ.get(ACCEPT, "").lower())
    return consent.settle(
        results,
        accepted,
        view.uid,
        lambda tokens: f"{ACCEPT}={','.join(tokens)} {shlex.join(command)}",
        exported=exported,
    )
