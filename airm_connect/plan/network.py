"""An install's flows, as NetworkPolicies."""

from collections.abc import Collection, Iterator
from itertools import product

from airm_connect.config.settings import Site
from airm_connect.kube.manifests import Json, manifest, present
from airm_connect.parts.kit import flows
from airm_connect.parts.kit.flows import Flow, PodGroup
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.policy import PART_LABEL


def table(install: Install, site: Site, api_ports: Collection[int] = ()) -> list[Flow]:
    """List the install's flows, with the ports that the site adds."""
    if install.objects_only:  # A reused part's pods are not ours to isolate.
        return []
    proxy_ports = (*flows.port_of(site.http_proxy), *flows.port_of(site.https_proxy))

    def completed(flow: Flow) -> Flow:
        ports = list(flow.ports)
        if (flow.direction, flow.peer) == ("out", flows.API_SERVER):
            ports += api_ports
        elif flow.proxied:
            ports += proxy_ports
        return flow._replace(ports=tuple(dict.fromkeys(ports)))

    common = flows.basics() if install.controller else ()
    return [completed(flow) for flow in (*common, *install.part.pods.flows, *install.flows)]


def policies(install: Install, table: list[Flow]) -> Iterator[Json]:
    if not table:
        return
    own = PodGroup("", "", {"matchLabels": {PART_LABEL: install.part.name}})
    groups = {(flow.pods or own).name: flow.pods or own for flow in table}
    homes = [(install.namespace, pods) for pods in groups.values()]
    for namespace in install.part.pods.also_run_in:
        if namespace != install.namespace:
            homes.append((namespace, own._replace(name=namespace)))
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
    rule: Json = {"ports": [{"port": port, "protocol": protocol} for port, protocol in product(flow.ports, protocols)]}
    if flow.selects:
        namespace, labels = flow.selects
        home = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
        rule[side] = [{"namespaceSelector": home, "podSelector": {"matchLabels": labels}}]
    return rule
