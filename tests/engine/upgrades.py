"""What an upgrade of airm-connect changed in a cluster, and what the changelog says that it changes."""

import fnmatch
import re

from tests.engine.harness import eventually
from tests.support import ROOT


def listed_since(release, *conditions):
    """The changelog's rows, by Helm release. A row for only some stacks has its condition after a comma."""
    newer = (ROOT / "CHANGELOG.md").read_text().partition(f"\n## {release}\n")[0]
    rows = re.findall(r"(?m)^\| `([\w-]+)`(?:, ([^|]+))? \|(.+)", newer)
    listed = {}
    for name, condition, change in rows:
        if condition in ("", *conditions):
            listed[name] = f"{listed.get(name, '')} {change}"
    return listed


def listed_as_restarted(rows, workloads):
    """A `*` stands for the chart's name, where that differs by version. Not every chart has every workload."""
    sentences = re.findall(r"[Rr]estarts (`[^.]+)", " ".join(rows.values()))
    patterns = re.findall(r"`([\w*-]+)`", " ".join(sentences))
    return {name for pattern in patterns for name in fnmatch.filter(workloads, pattern)}


def upgraded(project, before):
    return {name for name, release in project.releases().items() if release != before[name]}


def pod_templates(project):
    """A workload's pods restart exactly when this changes."""
    workloads = project.get("deployments,daemonsets,statefulsets", "-A")
    return {workload["metadata"]["name"]: workload["spec"]["template"] for workload in workloads}


def restarted(project, before):
    return {name for name, template in pod_templates(project).items() if template != before.get(name, template)}


def undisturbed_pods(project):
    """The agent's, and the device plugins', labellers' and exporters'."""
    return project.uids("pods", "-A", "-l", "daemonset-name") | project.uids("pods", "-A", "-l", "app=agent-agent")


def wait_for_gpu_pods(project):
    eventually(lambda: len(project.get("pods", "-n", "kube-amd-gpu", "-l", "daemonset-name")) == 6)
