"""What only the staged charts can tell."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from airm_connect import images
from airm_connect.catalog import versions
from airm_connect.catalog.parts import Chart
from airm_connect.charts import contents
from airm_connect.charts.staging import Staging
from airm_connect.checks.finding import Finding
from airm_connect.desired.install import Install


def findings(installs: Sequence[Install], staging: Staging, kubernetes: str) -> list[Finding]:
    with ThreadPoolExecutor() as pool:
        checked = pool.map(lambda install: list(_findings(install, staging, kubernetes)), installs)
    return [finding for found in checked for finding in found]


def _findings(install: Install, staging: Staging, kubernetes: str) -> Iterator[Finding]:
    part, mirror = install.part, install.image_mirror
    if not isinstance(part.controller, Chart):
        return
    chart = staging.project / staging.stage(part.controller, install.version)
    if versions.older(kubernetes, oldest := contents.oldest_kubernetes(chart)):
        yield Finding(
            "stop",
            part.title,
            f"{install.version} needs Kubernetes {oldest}, and the cluster runs {kubernetes}.",
            f"Upgrade the cluster, or lower components.{part.key}.version.",
        )
    if mirror and (
        public := sorted(image for image in images.named_in(contents.hooks(chart, install)) if not mirror.holds(image))
    ):
        yield Finding(
            "warn",
            part.title,
            f"imageMirror does not reach its hooks' images {', '.join(public)}.",
            f"Set them in components.{part.key}.values, or give the nodes' container runtime a mirror for them.",
        )
