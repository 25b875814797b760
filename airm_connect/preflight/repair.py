"""What the cluster has lost since the last run, and `up` will put back."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from airm_connect.changes.step_change import StepChange
from airm_connect.findings.finding import Finding, few
from airm_connect.kube.manifests import CRD


def lapses(changes: Sequence[StepChange]) -> Iterator[Finding]:
    missing: dict[str, set[str]] = defaultdict(set)
    for change in changes:
        title = change.install.part.title
        if change.lost:
            missing[title].update(change.lost)
        if other := change.due.lapse.other_revision:
            ours, last = other.ours, other.release.revision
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
        listed = ", ".join(few(group, 10) for group in (crds, labels - crds) if group)
        yield Finding(
            "warn", title, f"Missing from the cluster: {listed}.", "`pulumi up` puts that back.", code="missing"
        )
    unread = {resource for change in changes for resource in change.due.lapse.unread}
    if unread:
        message = f"Not checked: whether our {few(unread, 5)} are all there, since those could not be listed."
        yield Finding(
            "warn",
            "Repair",
            message,
            "`airm-connect rbac --for preview` prints a role that may list them.",
            code="missing-unchecked",
        )
