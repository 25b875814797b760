"""The `policy` key: a site's rules for every object and pod."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from airm_connect.config import fields
from airm_connect.config.base import Model
from airm_connect.config.fields.basic import plain
from airm_connect.config.tolerations import AnyToleration

# Workloads and Services select pods by the first few, and controllers act on the rest.
_RESERVED_LABELS = re.compile(
    r"app|component|control-plane|daemonset-name|kueue-managed|app\.kubernetes\.io/(name|instance|component|managed-by)"
    r"|(airm-connect|airm\.silogen\.ai|kueue\.x-k8s\.io)/.*|pod-security\.kubernetes\.io/enforce"
)
_RESERVED_ANNOTATIONS = re.compile(r"(airm-connect|(meta\.)?helm\.sh|pulumi\.com)/.*")


def _unless(reserved: re.Pattern[str]) -> AfterValidator:
    def check(key: str) -> str:
        if reserved.fullmatch(key):
            raise ValueError("has a meaning to the parts or their installers. Choose another key")
        return key

    return AfterValidator(check)


_Cpu = Annotated[str, fields.matching(r"\d+m|\d*\.?\d+", "must be a number of cores, such as 0.5 or 50m")]
_Bytes = Annotated[str, fields.matching(r"\d*\.?\d+([kMGT]|[KMGT]i)", "must be a size with its unit, such as 64Mi")]


class Requests(Model):
    cpu: _Cpu | None = None
    """The CPU request of each container that has none."""
    memory: _Bytes | None = None
    """The memory request of each container that has none."""


class Policy(Model):
    node_selector: dict[fields.LabelKey, fields.LabelValue] = Field(default_factory=dict)
    """The node selector of controllers, hooks, CronJobs and the forwarder. Pods that belong on GPU nodes stay there."""
    tolerations: Annotated[tuple[AnyToleration, ...], fields.LISTED] = ()
    """The tolerations of the pods that `nodeSelector` places. Each is a map, or `key=value:Effect`."""
    priority_class_name: fields.ObjectName | None = None
    """An existing PriorityClass, for those of the same pods that have none."""
    labels: dict[Annotated[fields.LabelKey, _unless(_RESERVED_LABELS)], fields.LabelValue] = Field(default_factory=dict)
    """Labels for every object and pod. They go into no selector."""
    annotations: dict[
        Annotated[fields.LabelKey, _unless(_RESERVED_ANNOTATIONS)], Annotated[str, plain(str), fields.AS_TYPED]
    ] = Field(default_factory=dict)
    """Annotations for every object and pod."""
    default_requests: Requests = Requests()
    high_availability: bool = False
    """Whether each controller and webhook that is safe to double gets two replicas on two nodes, with a disruption
    budget."""
    network_policies: bool = False
    """Whether to allow [what our pods need](firewall.md) under default-deny, and nothing else."""

    @property
    def is_set(self) -> bool:
        return bool(self.model_dump(exclude_defaults=True))
