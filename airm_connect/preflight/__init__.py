"""Preflight: from a stack's raw config and its cluster to the decisions and findings on which a run goes."""

from airm_connect.charts.staging import Staging
from airm_connect.findings.finding import Finding
from airm_connect.parts.kit.decision import Decision
from airm_connect.parts.kit.record import Facts
from airm_connect.preflight.assess import before_destroy, remembered, run
from airm_connect.preflight.assessment import Assessment
from airm_connect.validation.load import from_files, from_pulumi, validate

__all__ = [
    "Assessment",
    "Decision",
    "Facts",
    "Finding",
    "Staging",
    "before_destroy",
    "from_files",
    "from_pulumi",
    "remembered",
    "run",
    "validate",
]
