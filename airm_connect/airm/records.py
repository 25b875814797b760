"""The rules of a cluster's record in AIRM, which preflight and `pulumi up` both hold to."""

from collections.abc import Iterable

from airm_connect.airm.client import Client, ClusterRecord
from airm_connect.findings.finding import few

SECRET = "airm-rabbitmq-registration"
"""Not the direct Secret's name: when a stack switches, Pulumi deletes the old one last."""


def marker(cluster_uid: str) -> str:
    """A new record's URL until its secret is safe. Nothing else tells whose a nameless record is."""
    return f"https://airm-connect.invalid/{cluster_uid}"


def orphaned(clusters: Iterable[ClusterRecord], cluster_uid: str, ours: str | None) -> str:
    """Empty unless a run has made a record and lost its secret."""
    lost = [each.id for each in clusters if each.kube_api_url == marker(cluster_uid) and each.id != ours]
    if not lost:
        return ""
    return (
        f"An interrupted run made the record {', '.join(lost)} in AIRM, and its secret never arrived. "
        "Delete that nameless cluster in AIRM's web interface"
    )


def name_taken(clusters: Iterable[ClusterRecord], name: str, ours: str | None) -> str:
    """Return an empty text unless another record holds the name. Its id may be a stack's secret, and is left out."""
    for holder in (each for each in clusters if each.is_called(name) and each.id != ours):
        return (
            f"In AIRM, another cluster holds the name {holder.name}, so this one's heartbeats would be dropped. "
            "Choose another clusterName, use that cluster's credentials, or delete it in AIRM"
        )
    return ""


def unknown(cluster_id: str, namespace: str) -> str:
    return (
        f"AIRM does not know cluster {cluster_id}, whose credentials the agent has. Check airm.url. If the record was "
        f"deleted, run `kubectl delete secret {SECRET} -n {namespace}`, and `pulumi up` registers anew"
    )


def has_projects(client: Client, cluster_id: str) -> str:
    """Empty if the record can be deleted. A project can finish deleting only while the agent runs."""
    if projects := client.cluster(cluster_id) and client.projects(cluster_id):
        return (
            f"AIRM has projects on this cluster: {few(projects, 10)}. Delete them in AIRM while the agent runs, or "
            "set airm.deregister to false and run `pulumi up`"
        )
    return ""
