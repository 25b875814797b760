"""Rules and advice across the keys that say how the agent reaches AIRM."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from airm_connect.config import fields, secret_store
from airm_connect.errors import Problem

if TYPE_CHECKING:
    from airm_connect.config.models import StackConfig


def problems(config: StackConfig) -> Iterator[Problem]:
    if config.rabbitmq_port and config.broker.port != config.rabbitmq_port:
        yield Problem("rabbitmqPort", "differs from the port in rabbitmqHost. Keep one of the two")
    for key, value in (("rabbitmqUsername", config.rabbitmq_username), ("rabbitmqPassword", config.rabbitmq_password)):
        if config.secret_store and value:
            yield Problem(key, f"comes from secretStore. Run `pulumi config rm {key}`, or remove secretStore")
        elif not (config.secret_store or value or config.components.agent.mode == "external"):
            yield Problem(key, f"is required. Run `pulumi config set --secret {key}`, and paste it from AIRM")
    yield from secret_store.problems(config.secret_store, config)


def warnings(config: StackConfig) -> Iterator[Problem]:
    if config.cluster_name.lower() == "demo-cluster":
        yield Problem("clusterName", "is what AIRM's own cluster is called by default, and a name must be unique")
    if fields.is_loopback(config.broker.host):
        yield Problem("rabbitmqHost", "is a loopback address, which inside a pod is the pod itself")
    password = config.rabbitmq_password
    readable = password and not isinstance(password, fields.Encrypted)
    if password and readable and not re.fullmatch(r"[0-9a-f]{64}", password.get_secret_value()):
        yield Problem("rabbitmqPassword", "is not the 64 hex digits that AIRM issues: check that all of it was copied")
