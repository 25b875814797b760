"""What the cluster has lost since the last run, and `up` will put back."""

from collections import defaultdict
from collections.abc import Iterator

from airm_connect.changes.due import Due
from airm_connect.findings.finding import Finding, few
from airm_connect.kube.manifests import CRD


def findings(due: Due) -> Iterator[Finding]:
    missing: dict[str, set[str]] = defaultdict(set)
    for step, lapse in due.lapses.items():
        title = step.install.part.title
        if lost := due.lost(step):
            missing[title].update(lost)
        if lapse.revisions:
            ours, last = lapse.revisions
            message = f"Its Helm release is at revision {last}, and this stack's last complete run left it at {ours}."
            yield Finding(
                "warn",
                title,
                message,
                "`pulumi up` gives it the stack's chart and values again.",
                code="other-revision",
            )
    for title, labels in missing.items():
        crds = {label for label in labels if label.startswith(f"{CRD} ")}  # First, since their objects went with them.
        listed = ", ".join(few(each, 10) for each in (crds, labels - crds) if each)
        yield Finding(
            "warn", title, f"Missing from the cluster: {listed}.", "`pulumi up` puts that back.", code="missing"
        )
    if unread := {resource for lapse in due.lapses.values() for resource in lapse.unread}:
        message = f"Not checked: whether our {few(unread, 5)} are all there, since those could not be listed."
        yield Finding(
            "warn",
            "Repair",
            message,
            "`airm-connect rbac --for preview` prints a role that may list them.",
            code="missing-unchecked",
        )
