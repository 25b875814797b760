"""What a reused or adopted Kueue lacks for AIRM, and the exact change."""

from collections.abc import Iterator

from airm_connect import airm
from airm_connect.cluster import reconcilers
from airm_connect.cluster.owners import owner_of
from airm_connect.cluster.view import View
from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import Finding
from airm_connect.kube import documents, manifests
from airm_connect.kube.manifests import Json, dig, merge, name_of, selects
from airm_connect.parts.kit import advice
from airm_connect.parts.kit.reading import Reading
from airm_connect.parts.kit.spec import PartSpec
from airm_connect.parts.kueue.values import FRAMEWORKS

_FILE = "controller_manager_config.yaml"


def _config(deployment: Json, view: View) -> tuple[Json, Json] | None:
    """Return the ConfigMap that holds the controller's config, and that config."""
    for volume in dig(deployment, "spec", "template", "spec", "volumes") or ():
        if "configMap" not in volume:
            continue
        config_map = view.fetch("configmaps", deployment["metadata"]["namespace"], volume["configMap"]["name"])
        if not config_map:
            continue
        config = documents.parse(config_map | {"kind": "ConfigMap"}, ("data", _FILE), dig(config_map, "data", _FILE))
        if config:
            return config_map, config
    return None


def _corrected(config: Json) -> tuple[Json, list[str]]:
    """Return the site's config with what AIRM needs added, and a phrase for each thing that the config lacked."""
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


def scope(part: PartSpec, view: View) -> Iterator[Finding]:
    for deployment in view.controllers(part.signature)[:1]:
        _, config = _config(deployment, view) or ({}, {})
        if not selects(config.get("managedJobsNamespaceSelector"), airm.KUEUE_MANAGED):
            yield fault("scoped", f"{name_of(deployment)} has a managedJobsNamespaceSelector without AIRM's projects")


def read(part: PartSpec, view: View) -> Reading:
    """Take the config from its ConfigMap and not from the release, since someone may have edited the ConfigMap."""
    found = _config(view.controllers(part.signature)[0], view)
    if not found:
        return Reading(obstacle="its config could not be read")
    config_map, current = found
    config, gaps = _corrected(current)
    text = manifests.dump(config) if gaps else config_map["data"][_FILE]
    return Reading(needed_values={"managerConfig": {"controllerManagerConfigYaml": text}})


def findings(part: PartSpec, view: View, *, stands: bool) -> Iterator[Finding]:
    deployment = view.controllers(part.signature)[0]
    found = _config(deployment, view)
    if not found:
        needs = f"Check that it integrates {', '.join(FRAMEWORKS)}."
        yield Finding("warn", part.title, "Its config could not be read.", needs, code="config-unread")
        return
    config_map, current = found
    config, gaps = _corrected(current)
    if not gaps:
        return
    change = _way_to_write(part, view, config_map, manifests.dump(config))
    name, namespace = deployment["metadata"]["name"], deployment["metadata"]["namespace"]
    restart = f"Then run:\nkubectl rollout restart deployment {name} -n {namespace}"
    message = f"Its config {', and '.join(gaps)}."
    yield advice.required_change(part, message, change + restart, stands=stands, code="kueue-config")


def _way_to_write(part: PartSpec, view: View, config_map: Json, text: str) -> str:
    """Return the change that sets the config, in the terms of the tool that owns the ConfigMap."""
    owner = reconcilers.owner(view, config_map)
    values = {"managerConfig": {"controllerManagerConfigYaml": text}}
    if owner.tool == "Argo CD":
        apps = {"apps": {owner.name or "kueue": {"valuesObject": values}}}
        return f"{advice.IN_CLUSTER_FORGE}\n{manifests.dump(apps)}"
    if owner_of(config_map).tool == "plain manifests":
        return advice.edit(view, "ConfigMap", config_map, {"data": {_FILE: text}}, f"/data/{_FILE}", part.name) + "\n"
    return f"Add to the values of {owner}:\n{manifests.dump(values)}"
