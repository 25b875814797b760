"""What a reused or adopted Kueue lacks for AIRM, and the exact change."""

from collections.abc import Iterator

from airm_connect import airm
from airm_connect.cluster.owners import owner_of
from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding
from airm_connect.kube import documents, manifests
from airm_connect.kube.manifests import Json, dig, merge, selects
from airm_connect.parts.kit import advice
from airm_connect.parts.kit.reading import Reading
from airm_connect.parts.kit.spec import PartSpec
from airm_connect.parts.kueue.values import FRAMEWORKS

_FILE = "controller_manager_config.yaml"


def _config(deployment: Json, view: View) -> tuple[Json, Json] | None:
    """The ConfigMap, and the config in it."""
    namespace, volumes = deployment["metadata"]["namespace"], dig(deployment, "spec", "template", "spec", "volumes")
    names = (volume["configMap"]["name"] for volume in volumes or () if "configMap" in volume)
    for config_map in filter(None, (view.fetch("configmaps", namespace, name) for name in names)):
        if config := documents.parse(
            config_map | {"kind": "ConfigMap"}, ("data", _FILE), dig(config_map, "data", _FILE)
        ):
            return config_map, config
    return None


def _corrected(config: Json) -> tuple[Json, list[str]]:
    """The site's config with what AIRM needs added, and what it lacked."""
    frameworks = dig(config, "integrations", "frameworks") or []
    gaps = []
    if missing := [name for name in FRAMEWORKS if name not in frameworks]:
        gaps.append(f"does not integrate {', '.join(missing)}")
        config = merge(config, {"integrations": {"frameworks": [*frameworks, *missing]}})
    selector = config.get("managedJobsNamespaceSelector")
    # The pod integration must not stand before every pod of the cluster.
    if not selects(selector, airm.KUEUE_MANAGED) or ("pod" in missing and not selector):
        gaps.append("is not scoped to AIRM's project namespaces (give yours the label kueue-managed=true too)")
        config = config | {"managedJobsNamespaceSelector": {"matchLabels": airm.KUEUE_MANAGED}}
    return config, gaps


def read(part: PartSpec, view: View) -> Reading:
    """The config may have been edited in its ConfigMap, so it is taken from there and not from the release."""
    if not (found := _config(view.controllers(part.signature)[0], view)):
        return Reading(obstacle="its config could not be read")
    config, gaps = _corrected(found[1])
    text = manifests.dump(config) if gaps else found[0]["data"][_FILE]
    return Reading(needed_values={"managerConfig": {"controllerManagerConfigYaml": text}})


def findings(part: PartSpec, view: View, *, stands: bool) -> Iterator[Finding]:
    deployment = view.controllers(part.signature)[0]
    if not (found := _config(deployment, view)):
        needs = f"Check that it integrates {', '.join(FRAMEWORKS)}."
        yield Finding("warn", part.title, "Its config could not be read.", needs, code="config-unread")
        return
    config_map, namespace = found[0], deployment["metadata"]["namespace"]
    config, gaps = _corrected(found[1])
    if not gaps:
        return
    owner, text = owner_of(config_map), manifests.dump(config)
    values = {"managerConfig": {"controllerManagerConfigYaml": text}}
    if owner.tool == "Argo CD":
        change = (
            f"{advice.IN_CLUSTER_FORGE}\n{manifests.dump({'apps': {owner.name or 'kueue': {'valuesObject': values}}})}"
        )
    elif owner.tool == "plain manifests":
        change = advice.edit("ConfigMap", config_map, {"data": {_FILE: text}}, f"/data/{_FILE}", part.name) + "\n"
    else:
        change = f"Add to the values of {owner}:\n{manifests.dump(values)}"
    restart = f"Then run:\nkubectl rollout restart deployment {deployment['metadata']['name']} -n {namespace}"
    yield advice.required_change(
        part, f"Its config {', and '.join(gaps)}.", change + restart, stands=stands, code="kueue-config"
    )
