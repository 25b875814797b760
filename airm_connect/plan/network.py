"""An install's flows, as NetworkPolicies."""

from collections.abc import Collection, Iterator

from airm_connect.config.settings import Site
from airm_connect.kube.manifests import Json, manifest, present
from airm_connect.parts.kit import flows
from airm_connect.parts.kit.flows import Flow, PodGroup
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.policy import PART_LABEL


def table(install: Install, site: Site, api_ports: Collection[int] = ()) -> list[Flow]:
    """With the ports that the site adds. Empty for a reused part, whose pods are not ours to isolate."""
    proxy = (*flows.port_of(site.http_proxy), *flows.port_of(site.https_proxy))

    def completed(flow: Flow) -> Flow:
        to_api = (flow.direction, flow.peer) == ("out", flows.API_SERVER)
        more = api_ports if to_api else proxy if flow.proxied else ()
        return flow._replace(ports=tuple(dict.fromkeys((*flow.ports, *more))))

    common = flows.basics() if install.controller else ()
    return (
        []
        if install.objects_only
        else [completed(each) for each in (*common, *install.part.pods.flows, *install.flows)]
    )


def policies(install: Install, table: list[Flow]) -> Iterator[Json]:
    own = PodGroup("", "", {"matchLabels": {PART_LABEL: install.part.name}})
    groups = {(flow.pods or own).name: flow.pods or own for flow in table}
    homes = [(install.namespace, pods) for pods in groups.values()]
    homes += (
        (each, own._replace(name=each)) for each in install.part.pods.also_run_in if table and each != install.namespace
    )
    for namespace, pods in homes:
        theirs = [flow for flow in table if (flow.pods or own).selector == pods.selector]
        spec = {"podSelector": pods.selector, "policyTypes": ["Ingress", "Egress"]} | present(
            ingress=[_rule(flow, "from") for flow in theirs if flow.direction == "in"],
            egress=[_rule(flow, "to") for flow in theirs if flow.direction == "out"],
        )
        name = "-".join(filter(None, ("airm-connect", install.part.name.removeprefix("airm-"), pods.name)))
        yield manifest("networking.k8s.io/v1", "NetworkPolicy", name, namespace, spec=spec)


def _rule(flow: Flow, side: str) -> Json:
    protocols = ("TCP", "UDP") if flow.udp_too else ("TCP",)
    rule: Json = {"ports": [{"port": port, "protocol": protocol} for port in flow.ports for protocol in protocols]}
    if flow.selects:
        namespace, labels = flow.selects
        home = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
        rule[side] = [{"namespaceSelector": home, "podSelector": {"matchLabels": labels}}]
    return rule
