"""What a new name, cluster id or broker costs. Each function yields one harm, or none if nothing is lost."""

from collections.abc import Iterator

from airm_connect.cluster.credentials import digest_of
from airm_connect.cluster.view import View
from airm_connect.config.fields import Address
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import few
from airm_connect.parts.agent import standing
from airm_connect.parts.kit import work

SUBJECT = "AIRM agent"


def of_name(view: View, old: str | None, new: str | None) -> Iterator[Harm]:
    if not (old and new) or old == new:
        return
    message = "AIRM will lose the cluster's metric history, because the cluster's name changes"
    if old.lower() == new.lower():
        message = "AIRM will show no metrics at all, because its queries heed a change of case and its record does not"
    loss = _loss(view, f"{old} becomes {new}", "name", f"{old} {new}")
    yield Harm("rename", "clusterName", message, f"To avoid that, keep the name {old} in clusterName.", (loss,))


def of_cluster_id(view: View, old: str | None, new: str | None, source: str) -> Iterator[Harm]:
    """Weigh a change of id. `new` is empty for an id that AIRM has yet to issue, and None for an unknown one."""
    if not old or new is None:
        return
    old, new = old.strip().lower(), new.strip().lower()
    if old == new:
        return
    message = "AIRM will take the agent for another cluster, without this one's projects and quotas"
    fix = (
        "To avoid that, keep the earlier id; `airm-connect docs credentials` shows how to change only the "
        "password. AIRM drops a new id's heartbeats for as long as the old record holds the cluster's name."
    )
    # Only a digest, since a stack keeps the id as a secret.
    loss = _loss(view, f"the cluster id changes through {source}", "cluster id", digest_of(old, new))
    yield Harm("cluster-id", SUBJECT, message, fix, (loss,))


def of_broker(view: View, old: Address, new: Address) -> Iterator[Harm]:
    if not is_other_broker(old, new):
        return
    message = "The agent will connect to another broker, and AIRM loses the cluster unless that broker is its own"
    if old.tls and not new.tls:
        message = "The agent will stop using TLS, and send its password unencrypted"
    loss = _loss(view, f"{url(old)} becomes {url(new)}", "broker", f"{url(old)} {url(new)}")
    yield Harm("broker", "rabbitmqHost", message, f"To avoid that, keep {url(old)} in rabbitmqHost.", (loss,))


def is_other_broker(old: Address, new: Address) -> bool:
    """Let the same host gain TLS, which has a port of its own."""
    gains_tls = new.tls and not old.tls
    return not standing.is_same(type(new)(old.host, new.port) if gains_tls else old, new)


def url(broker: Address) -> str:
    return f"{'amqps' if broker.tls else 'amqp'}://{broker.host}:{broker.port}"


def _loss(view: View, what: str, setting: str, change: str) -> Loss:
    projects = work.projects(view)
    concerned = f"projects: {few(projects, 10)}" if projects else "no projects"
    # The setting in place of the Deployment's UID, so that the token still holds after a run that replaced it failed.
    return Loss(f"{what} ({concerned})", setting, change, projects)
