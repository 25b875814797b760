"""Node Feature Discovery (NFD), which labels the GPU nodes, and Kernel Module Management (KMM), which loads drivers."""

from airm_connect.cluster.signature import DryRunSample, Signature, in_group

NFD = Signature(
    "node-feature-discovery|nfd",
    ("nfd.k8s-sigs.io/v1alpha1/nodefeaturerules",),
    crds=in_group("nfd.k8s-sigs.io", "nodefeatures nodefeaturegroups nodefeaturerules"),
    label="node-feature-discovery",
    reconciles=("nodefeaturegroups.nfd.k8s-sigs.io",),
    lease="nfd-master.nfd.kubernetes.io",
    helpers=("nfd-gc", "nfd-topology-gc"),
)
_MODULE = {
    "selector": {},
    "moduleLoader": {"container": {"kernelMappings": [{"containerImage": "none"}], "modprobe": {}}},
}
KMM = Signature(
    "kernel-module-management-(rhel\\d+-)?operator",
    ("kmm.sigs.x-k8s.io/v1beta1/modules",),
    crds=in_group("kmm.sigs.x-k8s.io", "modules nodemodulesconfigs preflightvalidations"),
    reconciles=in_group("kmm.sigs.x-k8s.io", "modules nodemodulesconfigs"),
    sample=DryRunSample("kmm.sigs.x-k8s.io", "modules", "Module", _MODULE),
)
