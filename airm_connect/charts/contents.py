"""The objects inside staged charts and manifests."""

import gzip
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from airm_connect.charts import archives, helm
from airm_connect.kube import crd_text, manifests
from airm_connect.kube.manifests import CRD, Json, dig

SOURCE = "airm-connect/source"
"""The annotation that names the file from which a bundle's CRD was last applied."""
_IN_CRDS_FOLDER = re.compile(r"(charts/[^/]+/)*crds/.+\.(ya?ml|json)")
_MANIFEST_TEMPLATE = re.compile(r"templates/[^/_][^/]*\.ya?ml")


def bundle_text(path: Path, namespace: str) -> str:
    """Return the text of a manifest, or of a chart's `crds/` folders or, failing those, its templates."""
    if path.suffix == ".yaml":
        return path.read_text(encoding="utf-8-sig")
    files = archives.unpack(path.read_bytes())
    crds = [content for name, content in files.items() if _IN_CRDS_FOLDER.fullmatch(name)]
    text = "".join(f"---\n{content.decode('utf-8-sig').rstrip()}\n" for content in crds or _plain_templates(files))
    return text or helm.render(path, "crds", namespace, {})


def _plain_templates(files: Mapping[str, bytes]) -> list[bytes]:
    """List a chart's templates if Helm would only copy them, which for megabytes of CRDs takes it half a second."""
    names = sorted(name for name in files if name.startswith(("templates/", "charts/")))
    are_plain = all(_MANIFEST_TEMPLATE.fullmatch(name) and b"{{" not in files[name] for name in names)
    return [files[name] for name in names] if are_plain else []


def crds_in(text: str, skipped_groups: Collection[str] = ()) -> list[Json]:
    """List the CRDs in a text, as `crd_text` parses them."""
    by_name = {obj["metadata"]["name"]: obj for obj in crd_text.parse(text) if obj["kind"] == CRD}
    return [crd for name, crd in by_name.items() if name.partition(".")[2] not in skipped_groups]


def crd_outlines(text: str, skipped_groups: Collection[str] = ()) -> list[Json]:
    return [crd for crd in manifests.crd_outlines(text) if crd["spec"]["group"] not in skipped_groups]


def default_values(chart: Path) -> Json:
    return next(iter(manifests.parse(archives.read(chart.read_bytes(), "values.yaml"))), {})


def phases(obj: Json) -> str:
    """Return the phases in which a Helm hook runs, or an empty text for any other object."""
    return dig(obj, "metadata", "annotations", "helm.sh/hook") or ""


def asked_apis(chart: Path) -> set[str]:
    """Return the APIs that a chart's templates look for. `helm template` says yes to every built-in one."""
    found = re.findall(rb'APIVersions\.Has +"([\w.-]+/v\w+)"', gzip.decompress(chart.read_bytes()))
    return {api.decode() for api in found}


def presumes(obj: Json, lacking: Collection[str]) -> bool:
    """Tell whether the object is there only because Helm took one of the `lacking` APIs for served."""
    return obj["apiVersion"] in lacking and obj["apiVersion"].partition("/")[0].endswith(".k8s.io")


def oldest_kubernetes(chart: Path) -> str | None:
    constraint = manifests.parse(archives.read(chart.read_bytes(), "Chart.yaml"))[0].get("kubeVersion", "")
    minimum = re.search(r">=\s*v?(\d+\.\d+)", constraint)
    return minimum[1] if minimum else None
