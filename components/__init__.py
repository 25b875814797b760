"""The Pulumi components. `ClusterConnection` is all of them, and each also works alone."""

from airm_connect.parts.agent.secret_store import FromStore
from airm_connect.parts.kit.record import ExporterSet

from .aim_engine import AimEngine
from .cert_manager import CertManager
from .cluster import Cluster
from .cluster_agent import ClusterAgent
from .cluster_connection import ClusterConnection
from .external_secrets import ExternalSecrets
from .gpu_operator import GpuOperator
from .kaiwo import Kaiwo
from .metrics_forwarding import MetricsForwarding

__all__ = [
    "AimEngine",
    "CertManager",
    "Cluster",
    "ClusterAgent",
    "ClusterConnection",
    "ExporterSet",
    "ExternalSecrets",
    "FromStore",
    "GpuOperator",
    "Kaiwo",
    "MetricsForwarding",
]
