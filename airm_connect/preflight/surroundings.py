"""The cluster's distribution, DNS domain and networks, which the kubelet's path, KubeRay and NO_PROXY follow."""

import ipaddress
import re
from collections.abc import Iterator

from airm_connect.cluster.view import View
from airm_connect.kube.manifests import Json, dig, name_of

_IN_VERSION = {"+k3s": "k3s", "+rke2": "rke2", "+k0s": "k0s", "-gke.": "gke"}
_ON_NODES = {"microk8s.io/": "microk8s", "rke.cattle.io/": "rke", "kubeadm.alpha.kubernetes.io/": "kubeadm"}


def distribution(view: View) -> str:
    """Name the cluster's distribution, or return an empty text where nothing tells."""
    for sign, name in _IN_VERSION.items():
        if sign in view.version:
            return name
    keys: set[str] = set()
    for node in view.nodes:
        keys.update(node["metadata"].get("labels") or (), node["metadata"].get("annotations") or ())
    for prefix, name in _ON_NODES.items():
        if any(key.startswith(prefix) for key in keys):
            return name
    return ""


def direct_hosts(view: View, remembered: tuple[str, ...]) -> tuple[str, ...]:
    """List what no pod may reach through the proxy. The list only grows, as each change restarts cert-manager."""
    found = {*remembered, *_ranges_and_domains(view)}
    if service := view.fetch("services", "default", "kubernetes"):
        found.update(service["spec"]["clusterIPs"])
    if not remembered:  # Managed control planes move, and pods use the Service's address.
        for endpoint_slice in _api_servers(view):
            endpoints = endpoint_slice.get("endpoints") or ()
            found.update(address for endpoint in endpoints for address in endpoint["addresses"])
    return tuple(sorted(found))


def api_ports(view: View) -> tuple[int, ...]:
    ports = [port for endpoint_slice in _api_servers(view) for port in endpoint_slice.get("ports") or ()]
    return tuple(sorted({port["port"] for port in ports}))


def _api_servers(view: View) -> list[Json]:
    return [found for found in view.endpoint_slices if name_of(found) == "default/kubernetes"]


def _ranges_and_domains(view: View) -> Iterator[str]:
    kubeadm = _config(view, "kubeadm-config", "ClusterConfiguration")
    for ranges in re.findall(r"(?:pod|service)Subnet: *([\da-f.:/,]+)", kubeadm):
        yield from ranges.split(",")
    for resource in view.served:
        if resource.plural == "servicecidrs":
            for service_cidr in view.items(resource.path()):
                yield from service_cidr["spec"]["cidrs"]
    if "podSubnet" not in kubeadm:
        for node in view.nodes:
            for network in map(ipaddress.ip_network, dig(node, "spec", "podCIDRs") or ()):
                # Widened, so that the next node's range is already covered.
                yield str(network.supernet(new_prefix=min(network.prefixlen, 16 if network.version == 4 else 48)))
    yield from (f".{domain}" for domain in _domains(view)[:1])


def other_domain(view: View) -> str:
    """Return the domain of the cluster's Services, or an empty text if cluster.local resolves or nothing tells."""
    domains = _domains(view)
    return domains[0] if domains and "cluster.local" not in domains else ""


def _domains(view: View) -> list[str]:
    """List the zones in which CoreDNS serves Services, or else the domain that kube-dns or kubeadm was given."""
    corefile = _config(view, "coredns", "Corefile") or _config(view, "rke2-coredns-rke2-coredns", "Corefile")
    found = " ".join(re.findall(r"(?m)^\s*kubernetes ([^{#\n]*)", corefile)).split()
    kube_dns = [deployment for deployment in view.deployments if name_of(deployment) == "kube-system/kube-dns"]
    found = found or re.findall(r"--domain=([\w.-]+)", str(kube_dns))
    found = found or re.findall(r"dnsDomain: *\"?([\w.-]+)", _config(view, "kubeadm-config", "ClusterConfiguration"))
    names = (zone.lower().rstrip(".") for zone in found)
    return [name for name in names if re.fullmatch(r"[a-z0-9.-]+", name) and not name.endswith(".arpa")]


def _config(view: View, name: str, key: str) -> str:
    return dig(view.fetch("configmaps", "kube-system", name), "data", key) or ""
