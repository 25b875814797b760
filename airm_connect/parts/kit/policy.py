"""The stack's `policy`, as the rules for one part."""

from collections.abc import Sequence

from airm_connect.config.policy import Policy
from airm_connect.kube.manifests import Json, present
from airm_connect.kube.policy import Rules

PART_LABEL = "airm-connect/part"
"""The label by which our NetworkPolicies select pods, so that they isolate nobody else's."""


def metadata(policy: Policy) -> Json:
    return present(labels=policy.labels, annotations=policy.annotations)


def rules_for(policy: Policy, part_name: str, doubles: Sequence[str] = ()) -> Rules:
    return Rules(
        metadata(policy),
        {PART_LABEL: part_name} if policy.network_policies else {},
        present(
            nodeSelector=policy.node_selector,
            tolerations=[toleration.in_a_pod() for toleration in policy.tolerations],
            priorityClassName=policy.priority_class_name,
        ),
        policy.default_requests.model_dump(exclude_none=True),
        doubles if policy.high_availability else (),
    )
