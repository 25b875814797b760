"""The `gpu` key."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from airm_connect.config import fields, gpus
from airm_connect.config.base import Model
from airm_connect.config.fields import ANY_CASE, LISTED, ONCE_EACH, LabelKey, Text, matching
from airm_connect.config.tolerations import AnyToleration

_IMAGE = r"[a-z0-9]+([._-][a-z0-9]+)*(:[0-9]+)?(/[a-z0-9]+([._-][a-z0-9]+)*)+"

_SERVICE_TYPE = fields.any_case_of("ClusterIP", "NodePort")
Count = Annotated[int, Field(ge=1, le=1024)]
Repository = Annotated[str, matching(_IMAGE, "must be a repository without a tag, such as registry.example.com/amdgpu")]
Image = Annotated[
    str,
    matching(
        rf"{_IMAGE}(:[a-z0-9._-]+|(:[a-z0-9._-]+)?@sha256:[a-f0-9]{{64}})", "must be an image with a tag or a digest"
    ),
]
MetricName = Annotated[
    str,
    matching(r"(?!__)[A-Za-z_]\w*", "must be letters, digits and _, and start with a letter"),
    AfterValidator(str.upper),
]


class DriverUpgrade(Model):
    automatic: bool = False
    """Whether the operator drains each node and loads a new driver version. Otherwise you roll it out by hand."""
    max_parallel: Count = 1
    """The number of nodes that upgrade at once."""
    max_unavailable: Annotated[
        str, matching(r"[1-9]\d{0,3}|([1-9]\d?|100)%", "must be a count, or a share such as 25%")
    ] = "25%"
    """The count or share of nodes that pauses the upgrade when that many are down."""
    reboot: bool = True
    """Whether to reboot each node after its upgrade."""
    force_drain: bool = False
    """The drain's `force`. Up to v1.5.1 the operator evicts pods that have no controller even without it."""
    drain_timeout_seconds: Annotated[int, Field(ge=1, le=86400)] = 300
    """The time that a node may take to drain."""


class Driver(Model):
    source: Annotated[Literal["host", "build", "precompiled"], ANY_CASE] = "host"
    """The driver's source: the node's own, one that the operator builds and pushes, or images that you have built."""
    version: Annotated[str, matching(r"\d+(\.\d+){1,3}", 'must be an amdgpu version, such as "6.4.1"')] | None = None
    """The amdgpu version. Required unless the source is `host`."""
    repository: Repository | None = None
    """The repository where driver images are pushed or found, without a tag. Required unless the source is `host`."""
    registry_secret: fields.ObjectName | None = None
    """An existing Secret in the operator's namespace, with the login to that repository."""
    blacklist: bool = False
    """Whether to keep the kernel's own amdgpu from loading, from the node's next reboot."""
    signing_key_secret: fields.ObjectName | None = None
    """An existing Secret with the key that signs a built driver, for Secure Boot."""
    signing_cert_secret: fields.ObjectName | None = None
    """An existing Secret with that key's certificate."""
    installer_url: fields.HttpUrl | None = None
    """A mirror of `https://repo.radeon.com`, for the build."""
    upgrade: DriverUpgrade = DriverUpgrade()


class DevicePlugin(Model):
    resource_naming_strategy: Annotated[Literal["single", "mixed"], ANY_CASE] = "single"
    """The naming of GPUs and partitions: all as `amd.com/gpu` (`single`), or by partition style (`mixed`)."""
    labeller_flags: Annotated[tuple[Annotated[gpus.LabellerFlag, ANY_CASE], ...], LISTED] = ()
    """More node labels: `firmware`, `driver-src-version`, `compute-memory-partition`,
    `compute-partitioning-supported`, `memory-partitioning-supported`."""
    standalone: Annotated[Literal["none", "basic", "health"], ANY_CASE] = "none"
    """The variant of the plugin to run as our own DaemonSet, in place of the operator's. Needs GPU Operator v1.5."""
    standalone_labeller: bool = False
    """Whether to run the labeller as our own DaemonSet. The operator erases its labels, so preflight lets no stack turn
    it on."""
    pulse: Annotated[int, Field(ge=0, le=86400)] | None = None
    """Seconds between a standalone plugin's health polls; 0 for none. The default is 10 for `health`, else 0."""
    image: Image | None = None
    """Your own build of the plugin."""
    device_count: Count | None = None
    """The largest number of GPUs to offer. Only for a standalone plugin with your own `image`."""
    kubelet_url: fields.HttpUrl | None = None
    """The plugin's `--kubelet-url`. Only for a standalone plugin with your own `image`."""


class PartitionGroup(Model):
    compute: Annotated[gpus.Compute, ANY_CASE]
    """The compute mode. AMD's config manager cannot set TPX."""
    memory: Annotated[gpus.Memory, ANY_CASE] = "nps1"
    """The memory mode, the same in every group."""
    gpus: Count
    """The number of the node's GPUs in this group."""

    @property
    def style(self) -> str:
        return f"{self.compute}_{self.memory}"


class PartitionProfile(Model):
    model: Annotated[gpus.ModelName, ANY_CASE] = "mi300x"
    """The nodes' GPUs, against which the profile is checked."""
    groups: Annotated[tuple[PartitionGroup, ...], Field(min_length=1)]
    skip: Annotated[tuple[Annotated[int, Field(ge=0)], ...], LISTED] = ()
    """The ids of GPUs to leave as they are. With the groups, they must add up to the node's GPUs."""


class Exporter(Model):
    fields: Annotated[tuple[MetricName, ...], LISTED] = ()
    """The only metrics to serve, beside those that AIRM and the alerts need. The default is every metric."""
    labels: Annotated[tuple[MetricName, ...], LISTED] = ()
    """More of the exporter's optional labels, such as `driver_version`."""
    custom_labels: Annotated[dict[MetricName, Text], ONCE_EACH] = Field(default_factory=dict)
    """Labels with fixed values, up to 9."""
    pod_labels: Annotated[dict[MetricName, LabelKey], ONCE_EACH] = Field(default_factory=dict)
    """Labels that are each taken from the pod label that they name, up to 18."""
    image: Image | None = None
    """The exporter's image. The default is AMD's, at the operator's version."""
    service_type: Annotated[Literal["ClusterIP", "NodePort"], _SERVICE_TYPE] = "ClusterIP"
    """The type of the exporter's Service. With `NodePort`, each GPU node serves its metrics, with no login, to whoever
    reaches it."""


class Toleration(AnyToleration):
    @model_validator(mode="after")
    def _never_the_partitioning_taint(self) -> Self:
        if self.covers(gpus.PARTITIONING_TAINT):
            raise ValueError(
                "would cover amd-dcm, the taint that clears a node for partitioning. Name your taint's key"
            )
        return self


class _NodeSettings(Model):
    """The settings that may differ from pool to pool."""

    nodes: Annotated[tuple[Annotated[Literal["physical", "virtual"], ANY_CASE], ...], LISTED, Field(min_length=1)] = (
        "physical",
    )
    """The kinds of GPU node: `physical` (the default), `virtual` for the virtual functions of cloud VMs, or both."""
    kubelet_root: Annotated[str, matching(r"(/[\w.@+-]+)+/?", "must be an absolute path")] | None = None
    """The kubelet's `--root-dir`, where it is not the distribution's usual one."""
    tolerations: Annotated[tuple[Toleration, ...], LISTED] = ()
    """The tolerations of NFD and every GPU pod. Each is a map, or `key=value:Effect`."""
    test_runner: bool = False
    """Whether to run AMD's test runner, which tests a GPU that turns unhealthy."""
    test_recipe: Annotated[str, matching(r"[\w-]+(/[\w-]+)*", "must be a recipe's name, such as iet_stress")] | None = (
        None
    )
    """The test runner's RVS recipe. The default, `gst_single`, suits neither an MI300A nor a partitioned GPU."""
    driver: Driver = Driver()
    device_plugin: DevicePlugin = DevicePlugin()
    partitions: dict[
        Annotated[str, matching(fields.LABEL_VALUE, "must be usable as a label's value")], PartitionProfile
    ] = Field(default_factory=dict)
    exporter: Exporter = Exporter()
    device_config: fields.ObjectName | None = None
    """The DeviceConfig's name, which cannot change later. The default is the name of the one that is adopted, or else
    `gpu-operator`. Only the pool `default` inherits this key."""
    exporter_config_map: fields.ObjectName | None = None
    """The name of the exporter's ConfigMap. The default is the one that an adopted exporter reads, or else
    `gpu-config`. Only the pool `default` inherits this key."""


class Pool(_NodeSettings):
    selector: dict[LabelKey, fields.LabelValue] = Field(default_factory=dict)
    """The labels of the pool's nodes. Beside `selector`, a pool takes any key of `gpu` except `distribution`."""


POOL_NAME = r"(?!(.*-)?vf$)[a-z0-9]([a-z0-9-]{0,18}[a-z0-9])?"
PoolName = Annotated[
    str, matching(POOL_NAME, "must be up to 20 lower-case letters, digits or -, and not end in vf"), ANY_CASE
]


class Gpu(_NodeSettings):
    distribution: Annotated[gpus.Distribution, ANY_CASE] | None = None
    """The Kubernetes distribution, which sets the kubelet's directory and, on GKE, a priority quota. The default is
    what preflight detects."""
    pools: Annotated[dict[PoolName, Pool], ONCE_EACH] = Field(default_factory=dict)
    """Groups of nodes with a DeviceConfig each. One must be called `default`, and keeps the DeviceConfig
    that the stack has without pools."""


DEFAULT_GPU = Gpu()
