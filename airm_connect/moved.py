"""The import paths of release 0.2.0's API, and where each of their names is now."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType


def _from(module: str, names: str) -> dict[str, str]:
    return {name: f"{module}:{name}" for name in names.split()}


_PARTS = "cert_manager external_secrets gpu_operator kueue kuberay appwrapper kaiwo gateway_api kserve aim_engine agent"

# Both sides count from `airm_connect`.
MOVED: dict[str, dict[str, str]] = {
    "catalog.parts": {
        **_from("charts.sources", "Chart Manifest Source"),
        **_from("parts.kit.part", "Need Part"),
        **_from("parts.registry", "PARTS"),
        **{name.upper(): f"parts.{name}:PART" for name in _PARTS.split()},
    },
    "catalog.signatures": _from("kube.signature", "Signature"),
    "checks.finding": _from("findings.finding", "Finding"),
    "checks.plan": {
        "Plan": "preflight.assessment:Assessment",
        **_from("parts.kit.decision", "EXTERNAL THIS_STACK Decision as_configured"),
        **_from("parts.kit.record", "Facts"),
    },
    "checks.preflight": _from("preflight.run", "before_destroy decide remembered run"),
    "cluster.api": _from("kube.api", "Api ApiError"),
    "cluster.discovery": _from("kube.discovery", "Resource"),
    "cluster.marks": _from("kube.marks", "Mark"),
    "cluster.releases": _from("kube.releases", "Release"),
    "cluster.view": _from("kube.view", "View read"),
    "desired.agent": _from("parts.agent.secret_store", "FromStore"),
    "desired.install": _from("parts.kit.install", "Install"),
    "desired.metrics.pipeline": _from("parts.kit.record", "ExporterSet"),
    "images": _from("charts.images", "Mirror"),
    "manifests": _from("kube.manifests", "Json"),
}


class _Importer(Loader):
    """Last among the finders, so it is asked only for what is not on disk."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        has_children = any(old.startswith(f"{inner}.") for old in MOVED)
        if package == __package__ and (inner in MOVED or has_children or _is_components(inner)):
            return ModuleSpec(name, self, is_package=has_children)
        return None

    def exec_module(self, module: ModuleType) -> None:
        inner = module.__name__.partition(".")[2]
        if _is_components(inner):
            sys.modules[module.__name__] = import_module(inner)
        for name, now in MOVED.get(inner, {}).items():
            setattr(module, name, resolve_name(f"{__package__}.{now}"))


def _is_components(inner: str) -> bool:
    """A wheel has that package inside this one, and a clone beside it."""
    return inner == "components"


def install() -> None:
    sys.meta_path.append(_Importer())
