"""What a reused Kueue lacks for AIRM, and the exact change."""

from collections.abc import Iterator

import yaml

from airm_connect import airm
from airm_connect.findings.finding import Finding
from airm_connect.kube import manifests
from airm_connect.kube.manifests import dig, merge, selects
from airm_connect.kube.owners import owner_of
from airm_connect.kube.view import View
from airm_connect.parts.kit import advice
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kueue.values import FRAMEWORKS

_FILE = "controller_manager_config.yaml"


def findings(part: Part, view: View) -> Iterator[Finding]:
    deployment = view.controllers(part.signature)[0]
    namespace, volumes = (
        deployment["metadata"]["namespace"],
        dig(deployment, "spec", "template", "spec", "volumes") or (),
    )
    mounted = (
        view.fetch("configmaps", namespace, volume["configMap"]["name"]) for volume in volumes if "configMap" in volume
    )
    config_map = next((each for each in mounted if dig(each, "data", _FILE)), None)
    try:
        [config] = manifests.parse(dig(config_map, "data", _FILE) or "")
    except (yaml.YAMLError, ValueError):
        needs = f"Check that it integrates {', '.join(FRAMEWORKS)}."
        yield Finding("warn", part.title, "Its config could not be read.", needs)
        return
    frameworks = dig(config, "integrations", "frameworks") or []
    gaps = []
    if missing := [name for name in FRAMEWORKS if name not in frameworks]:
        gaps.append(f"does not integrate {', '.join(missing)}")
        config = merge(config, {"integrations": {"frameworks": [*frameworks, *missing]}})
    selector = config.get("managedJobsNamespaceSelector")
    # The pod integration must not stand before every pod of the cluster.
    if not selects(selector, airm.KUEUE_MANAGED) or ("pod" in missing and not selector):
        gaps.append("is not scoped to AIRM's project namespaces (give yours the label kueue-managed=true too)")
        config |= {"managedJobsNamespaceSelector": {"matchLabels": airm.KUEUE_MANAGED}}
    if not (gaps and config_map):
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
    yield advice.required_change(part, f"Its config {', and '.join(gaps)}.", change + restart)
