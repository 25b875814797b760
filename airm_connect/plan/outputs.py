"""The stack's outputs: for people, and as the record that the next run reads back."""

from collections.abc import Iterable
from functools import reduce

from airm_connect.kube.manifests import Json, merge, present
from airm_connect.parts.kit.context import InstallContext
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.record import StoredPart
from airm_connect.parts.registry import EVERY_PART, PARTS


def describe(context: InstallContext, installs: Iterable[Install]) -> Json:
    parts = {
        key: StoredPart(
            owner=decision.owner,
            version=decision.version,
            namespace=decision.namespace,
            release=decision.release,
            retain=decision.ours and context.settings(PARTS[key]).retain,
        ).stored()
        for key, decision in context.decisions.items()
    }
    record: Json = {
        "clusterName": context.config.cluster_name,
        "parts": parts,
        "facts": context.facts.stored(),
        "digests": {install.part.key: install.digest for install in installs},
    }
    # `diff` must not take the earlier text of these parts for plain text.
    record |= present(secretText=[key for key, part in PARTS.items() if context.settings(part).holds_secret_text])
    return reduce(merge, (part.outputs(context.config) for part in EVERY_PART), record)


def what_next(stack: str) -> list[str]:
    """List a person's next steps. Pulumi prints outputs in the order of their names, so an `up` ends with these."""
    return [
        f"Check the connection: airm-connect verify -s {stack} --wait 600",
        f"Send this to AIRM's administrator: pulumi stack output forAirmAdministrator --json -s {stack}",
        f"Run a GPU job: airm-connect prove -s {stack}",
    ]
