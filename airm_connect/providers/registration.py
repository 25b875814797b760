"""The cluster's record in AIRM, and the Secret with its credentials.

AIRM shows the secret once and cannot issue another, so both the state and the cluster keep it.
"""

from contextlib import suppress
from datetime import datetime

from pulumi import dynamic

from airm_connect.airm import records
from airm_connect.airm.client import Client, ClusterRecord
from airm_connect.airm.login import AirmError
from airm_connect.cluster import credentials, marks, waits
from airm_connect.cluster.credentials import Credentials
from airm_connect.errors import ConnectError, Unreachable
from airm_connect.kube import waiting, workloads
from airm_connect.kube.client.api import Api, ApiError, cluster_uid
from airm_connect.kube.manifests import Json
from airm_connect.kube.policy import Rules
from airm_connect.providers.base import ClusterProvider, RepeatableProvider, same_cluster
from airm_connect.providers.inputs import HeartbeatInputs, RegistrationInputs


class RegistrationProvider(ClusterProvider):
    def create(self, props: Json) -> dynamic.CreateResult:
        return dynamic.CreateResult("registration", props | _register(RegistrationInputs.of(props), None))

    def diff(self, _id: str, olds: Json, news: Json) -> dynamic.DiffResult:
        """Follow a rotation in the Secret too, or the state would one day restore the revoked password."""
        of_inputs = super().diff(_id, olds, news)
        return of_inputs if of_inputs.changes else dynamic.DiffResult(changes=_is_rotated(olds))

    def update(self, _id: str, olds: Json, news: Json) -> dynamic.UpdateResult:
        before, inputs = RegistrationInputs.of(olds), RegistrationInputs.of(news)
        stored = _stored(olds)
        api = inputs.api()
        held = credentials.read(api, inputs.namespace, records.SECRET)
        if held and held.cluster_id == stored.cluster_id and inputs.kube_api_url == before.kube_api_url:
            _hand_over(api, inputs, held)  # With no call to AIRM, which may be down.
            return dynamic.UpdateResult(news | _outputs(api, held))
        return dynamic.UpdateResult(news | _register(inputs, stored, before.kube_api_url))

    def delete(self, _id: str, props: Json) -> None:
        inputs = RegistrationInputs.of(props)
        if not inputs.deregister:
            return
        api = same_cluster(inputs)
        if _is_being_destroyed(api):
            Client(inputs.login).delete(props["clusterId"])
            api.delete(credentials.path(inputs.namespace, records.SECRET))


def _stored(props: Json) -> Credentials:
    return Credentials(props["clusterId"], props["clusterSecret"])


def _is_rotated(props: Json) -> bool:
    inputs = RegistrationInputs.of(props)
    with suppress(Unreachable, ApiError):  # Only a preview gets this far without the cluster, and preflight says so.
        return credentials.read(inputs.api(), inputs.namespace, records.SECRET) not in (None, _stored(props))
    return False


def _is_being_destroyed(api: Api) -> bool:
    """Tell a destroy, which unsettles the claim, from an `up` that turns `airm.register` off."""
    claim = marks.read(api).get(marks.CLAIM)
    return bool(claim and not claim.settled)


def _register(inputs: RegistrationInputs, stored: Credentials | None, earlier_url: str = "") -> Json:
    api = inputs.api()
    client = Client(inputs.login)
    uid = cluster_uid(api)
    clusters = client.clusters()
    by_id = {cluster.id: cluster for cluster in clusters}
    held = credentials.read(api, inputs.namespace, records.SECRET)
    if held and held.cluster_id not in by_id:
        raise ConnectError(f"{records.unknown(held.cluster_id, inputs.namespace)}.")
    in_use = credentials.of_agent(api, inputs.namespace)
    # The agent's own credentials come first: a Secret from an earlier registration may have missed a rotation.
    candidates = filter(None, (in_use, held, stored))
    chosen = next((candidate for candidate in candidates if candidate.cluster_id in by_id), None)
    if chosen:
        record = by_id[chosen.cluster_id]
    else:
        obstacle = records.orphaned(clusters, uid, None) or records.name_taken(clusters, inputs.cluster_name, None)
        if obstacle:
            raise ConnectError(f"{obstacle}, and run `pulumi up` again.")
        _hand_over(api, inputs, Credentials("", ""))  # A refusal must come before there is a secret to lose.
        record = client.create(records.marker(uid))
        assert record.user_secret
        chosen = Credentials(record.id, record.user_secret.get_secret_value())
    _hand_over(api, inputs, chosen)
    # A URL that someone has set in AIRM stays, unless the stack has its own.
    ours = inputs.kube_api_url or record.kube_api_url in (records.marker(uid), earlier_url)
    if ours and record.kube_api_url != (inputs.kube_api_url or None):
        client.set_kube_api_url(record.id, inputs.kube_api_url or None)
    if chosen not in (held, in_use):
        _restart_agent(api, inputs.namespace, record.id)
    return _outputs(api, chosen)


def _outputs(api: Api, given: Credentials) -> Json:
    return {"clusterId": given.cluster_id, "clusterSecret": given.secret, "clusterUid": cluster_uid(api)}


def _hand_over(api: Api, inputs: RegistrationInputs, given: Credentials) -> None:
    secret = Rules(inputs.metadata).labelled(given.as_secret(inputs.namespace, records.SECRET))
    api.apply(credentials.path(inputs.namespace, records.SECRET), secret)


def _restart_agent(api: Api, namespace: str, cluster_id: str) -> None:
    for agent in credentials.agents(api, namespace):
        path = f"/apis/apps/v1/namespaces/{namespace}/deployments/{agent['metadata']['name']}"
        api.patch(path, workloads.annotating_pods({"airm-connect/cluster-id": cluster_id}))


class HeartbeatProvider(RepeatableProvider):
    """Ends a run by waiting until AIRM has heard from the agent that runs now."""

    not_compared = ("login", "timeoutSeconds")

    def create(self, props: Json) -> dynamic.CreateResult:
        _wait(HeartbeatInputs.of(props))
        return dynamic.CreateResult("heartbeat", props)


def _wait(inputs: HeartbeatInputs) -> None:
    client = Client(inputs.login)
    pods = credentials.agent_pods(inputs.api(), inputs.namespace)
    started = max((datetime.fromisoformat(pod["metadata"]["creationTimestamp"]) for pod in pods), default=None)
    for _ in waiting.polls(inputs.timeout_seconds, pause=1):
        try:
            obstacle = _unheard(client.clusters(), inputs, started)
        except AirmError as error:
            obstacle = str(error)
        if not obstacle:
            return
    message = f"Everything is installed, but AIRM did not call the cluster healthy in {inputs.timeout_seconds} s."
    stuck = (f"Waiting for {reason}" for reason in waits.why_stuck(inputs.api(), inputs.namespace))
    raise ConnectError("\n".join((f"{message} {obstacle}.", *stuck)))


def _unheard(clusters: list[ClusterRecord], inputs: HeartbeatInputs, started: datetime | None) -> str:
    record = next((cluster for cluster in clusters if cluster.id == inputs.cluster_id), None)
    if not record:
        return records.unknown(inputs.cluster_id, inputs.namespace)
    heard = record.last_heartbeat_at and (not started or record.last_heartbeat_at >= started)
    if heard and record.status == "healthy" and record.is_called(inputs.cluster_name):
        return ""
    silence = "It has no heartbeat from this agent. `airm-connect verify` looks for the cause"
    return records.name_taken(clusters, inputs.cluster_name, record.id) or silence
