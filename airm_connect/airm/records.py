"""The rules of a cluster's record in AIRM, which preflight and `pulumi up` both hold to."""

from collections.abc import Iterable

from airm_connect.airm.client import Client, ClusterRecord
from airm_connect.findings.finding import few

SECRET = "airm-rabbitmq-registration"
"""The Secret of a registration. The direct Secret has another name, as Pulumi deletes the old one last in a switch."""


def marker(cluster_uid: str) -> str:
    """Return the URL that a new record has until its secret is safe. Nothing else tells whose a nameless record is."""
    return f"https://airm-connect.invalid/{cluster_uid}"


def orphaned(clusters: Iterable[ClusterRecord], cluster_uid: str, ours: str | None) -> str:
    """Return an empty text unless a run has made a record and lost its secret."""
    lost = [record.id for record in clusters if record.kube_api_url == marker(cluster_uid) and record.id != ours]
    if not lost:
        return ""
    return (
        f"An interrupted run made the record {', '.join(lost)} in AIRM, and its secret never arrived. "
        "Delete that nameless cluster in AIRM's web interface"
    )


def name_taken(clusters: Iterable[ClusterRecord], name: str, ours: str | None) -> str:
    """Return an empty text unless another record holds the name. Its id may be a stack's secret, and is left out."""
    holder = next((record for record in clusters if record.is_called(name) and record.id != ours), None)
    if holder is None:
        return ""
    return (
        f"In AIRM, another cluster holds the name {holder.name}, so this one's heartbeats would be dropped. "
        "Choose another clusterName, use that cluster's credentials, or delete it in AIRM"
    )


def unknown(cluster_id: str, namespace: str) -> str:
    return (
        f"AIRM does not know cluster {cluster_id}, whose credentials the agent has. Check airm.url. If the record was "
        f"deleted, run `kubectl delete secret {SECRET} -n {namespace}`, and `pulumi up` registers anew"
    )


def has_projects(client: Client, cluster_id: str) -> str:
    """Return an empty text if the record can be deleted. A project can finish deleting only while the agent runs."""
    if projects := client.cluster(cluster_id) and [found["name"] for found in client.projects(cluster_id)]:
        return (
            f"AIRM has projects on this cluster: {few(projects, 10)}. Delete them in AIRM while the agent runs, or "
            "set airm.deregister to false and run `pulumi up`"
        )
    return ""
