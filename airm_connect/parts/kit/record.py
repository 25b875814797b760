"""The stack's outputs, as the record that the next run reads back. Each field has a default, for older stacks."""

from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel, Field
from pydantic.alias_generators import to_camel

from airm_connect import airm
from airm_connect.errors import ConnectError
from airm_connect.kube.manifests import Json, dig, present
from airm_connect.kube.pod_security import PodSecurity
from airm_connect.parts.kit.decision import EXTERNAL, THIS_STACK


class _Stored(BaseModel, frozen=True, alias_generator=to_camel, validate_by_name=True, hide_input_in_errors=True):
    pass


class ExporterSet(BaseModel, frozen=True):
    """The exporter pods of one DeviceConfig."""

    name: str = airm.DEVICE_CONFIG
    port: int = airm.EXPORTER_PORT
    selector: dict[str, str] = {airm.GPU_NODE_LABEL: "true"}
    tolerations: list[Json] = []

    @classmethod
    def of(cls, device_configs: Iterable[Json]) -> tuple[Self, ...]:
        sets = []
        for device_config in device_configs:
            exporter = dig(device_config, "spec", "metricsExporter")
            if not exporter:
                continue
            given = present(
                port=exporter.get("port"),
                selector=exporter.get("selector") or device_config["spec"].get("selector"),
                tolerations=exporter.get("tolerations"),
            )
            sets.append(cls(name=device_config["metadata"]["name"], **given))
        return tuple(sets)


class NamedDeviceConfig(_Stored, frozen=True):
    """A DeviceConfig that the stack has adopted, or has given a name."""

    pool: str
    name: str
    exporter_config_map: str = ""
    selector: dict[str, str] = {}
    """The selector with which the DeviceConfig was found."""
    implies_pool: bool = False
    """Whether the selector stands for a pool that the stack's config does not have."""
    chart_images: dict[str, str] = {}
    """The images that the site had left to the chart, by field. Empty text stands for a field that was unset."""
    unsaid: bool = Field(False, exclude=True)
    """Whether the stack's config alone gives another name."""


class Facts(_Stored, frozen=True):
    """The facts of the cluster that the resources depend on, stored so that a preview without the cluster agrees."""

    site_subcharts: tuple[str, ...] = ()
    """The subcharts that the site runs itself."""
    device_config_only: bool = False
    """The GPU Operator is reused, but its DeviceConfig is ours."""
    distribution: str = ""
    cluster_uid: str = ""
    secrets_api: str = ""
    """The API version that someone else's External Secrets Operator serves."""
    cluster_domain: str = ""
    """The DNS domain of the cluster's Services, if that is known and is not the usual cluster.local."""
    direct_hosts: tuple[str, ...] = ()
    """The cluster's own addresses and domains, for NO_PROXY."""
    their_exporters: tuple[ExporterSet, ...] = ()
    their_runtime_config: bool = False
    """AIM Engine's runtime config is someone else's."""
    api_ports: tuple[int, ...] = ()
    """The ports on which the API server listens behind its Service, for NetworkPolicies."""
    issuer_ports: tuple[int, ...] = ()
    """The ports that cert-manager's Issuers name, for NetworkPolicies."""
    store_ports: tuple[int, ...] = ()
    """The ports that External Secrets Operator's stores name, for NetworkPolicies."""
    default_pod_security: PodSecurity = "restricted"
    """The level of a namespace that names none. The strictest is assumed until a dry run has told."""
    injects_privileges: bool = False
    """The site's admission adds a container to pods that neither the default level nor `baseline` admits."""
    exported: bool = False
    """Flux or Argo CD applies the stack, and not Pulumi."""
    chart_folder: str = ""
    """The stack's first name. A release's inputs hold its chart's path, so a rename must not change that."""
    adopted: tuple[str, ...] = ()
    """The parts that the stack has adopted. They stay retained once the key `adopt` is removed."""
    agent_as_installed: bool = False
    """The agent has not needed a restart yet."""
    named_device_configs: tuple[NamedDeviceConfig, ...] = ()
    secrets_chart_registry: bool = False
    """The release of External Secrets Operator leaves its images' registry to the chart."""
    awaiting_version: tuple[str, ...] | None = None
    """The parts whose placement and pins wait for their next change of version. None in an older stack's record."""
    lone_stack: str = Field("", exclude=True)
    """The stack of a component that is used alone, as organization/project/stack. Such a stack stores no facts."""

    def stored(self) -> Json:
        unused = {name for name in ("named_device_configs", "secrets_chart_registry") if not getattr(self, name)}
        stored = self.model_dump(mode="json", by_alias=True, exclude=unused)
        return stored | {"awaitingVersion": list(self.awaiting_version or ())}


class StoredPart(_Stored, frozen=True):
    owner: str = EXTERNAL
    version: str = ""
    namespace: str = ""
    release: str = ""
    """The name of our Helm release, if that is not the default."""
    retain: bool = False

    @property
    def ours(self) -> bool:
        return self.owner == THIS_STACK

    @property
    def reused(self) -> bool:
        return self.owner not in (THIS_STACK, EXTERNAL)

    def stored(self) -> Json:
        return present(**self.model_dump())


FOR_PEOPLE = ("airmClusterId", "airmDeregister", "clusterName", "forAirmAdministrator", "metricsStorePassword", "parts")
PACKED = "record"
"""The output that holds all the others, which only the next run reads. It is a secret so that it prints as one line."""


def unpacked(outputs: Json) -> Json:
    """Return a stack's outputs side by side, as releases up to 0.3.0 stored them."""
    packed = outputs.get(PACKED, {})
    if not isinstance(packed, dict):
        raise ConnectError(f"The stack's output `{PACKED}` is masked. Read the outputs with --show-secrets.")
    return {name: value for name, value in outputs.items() if name != PACKED} | packed


class Record(_Stored, frozen=True):
    cluster_name: str = ""
    cluster_uid: str = ""
    claim: str | None = None
    """The stack's token. Empty where it is known to have none, and None where only its state could tell."""
    parts: dict[str, StoredPart] = {}
    facts: Facts = Facts()
    digests: dict[str, str] = {}
    """A digest of each part that the stack installs, which tells without any chart whether its config has changed."""
    steps: dict[str, str] = {}
    """A digest of each step, so that the next run looks into only those that change."""
    revisions: dict[str, int] = {}
    """The revision in which the run left each part's Helm release."""
    crds: dict[str, str] = {}
    """The names of the CRDs in each part's bundle, with spaces between them."""
    airm_cluster_id: str = ""
    """The id of the record that the stack has registered in AIRM."""
    airm_deregister: bool = False

    def part(self, key: str) -> StoredPart:
        return self.parts.get(key, StoredPart())
