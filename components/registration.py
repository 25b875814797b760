"""The cluster's record in AIRM: made before the agent, and waited for after everything else."""

from typing import NamedTuple, cast

import pulumi

from airm_connect.airm.login import Login
from airm_connect.kube.manifests import Json
from airm_connect.plan import steps
from airm_connect.providers import inputs

from .cluster import Cluster
from .objects import as_input
from .resources import Heartbeat, Registration


class Registered(NamedTuple):
    step: steps.RegistrationStep
    resource: Registration


def find(cluster: Cluster) -> Registered | None:
    for step, resource in cluster.resources.items():
        if isinstance(step, steps.RegistrationStep):
            return Registered(step, cast(Registration, resource))
    return None


def _login(step: steps.RegistrationStep) -> Login:
    return cast(Login, as_input(step.record.login.model_dump(by_alias=True)))


def declare(
    name: str, step: steps.RegistrationStep, cluster: Cluster, opts: pulumi.ResourceOptions, *, again: bool
) -> Registration:
    given = inputs.RegistrationInputs.model_construct(
        **cluster.connection,
        metadata=step.install.metadata,
        login=_login(step),
        namespace=step.install.namespace,
        cluster_name=step.record.cluster_name,
        kube_api_url=step.record.kube_api_url,
        deregister=step.record.deregister,
        resume=again,
    )
    return Registration(name, given, opts)


def for_seal(registered: Registered | None) -> Json:
    """Return the inputs with which the Seal stops a destroy while AIRM has projects on the cluster."""
    if not (registered and registered.step.record.deregister):
        return {"deregisters": ""}
    return {"deregisters": registered.resource.clusterId, "login": _login(registered.step)}


def heartbeat(registered: Registered, cluster: Cluster, opts: pulumi.ResourceOptions) -> Heartbeat:
    step, made = registered
    given = inputs.HeartbeatInputs.model_construct(
        **cluster.connection,
        login=_login(step),
        namespace=step.install.namespace,
        cluster_id=cast(str, made.clusterId),
        cluster_name=step.record.cluster_name,
        agent=step.install.digest,
        timeout_seconds=step.install.settings.timeout_seconds,
    )
    return Heartbeat(cluster.name, given, opts)
