"""How a part becomes resources."""

import hashlib
from collections.abc import Iterable, Sequence

import pulumi
import pulumi_kubernetes as k8s

from airm_connect.catalog.parts import Chart, Manifest, Need, Source
from airm_connect.charts import contents
from airm_connect.desired.install import Install, PodSecurity
from airm_connect.manifests import Json

from .cluster import Cluster
from .resources import CrdBundle, Namespace, Ownership, as_input, declare_object

Resources = list[pulumi.Resource]


class Component(pulumi.ComponentResource):
    def __init__(self, name: str, cluster: Cluster, opts: pulumi.ResourceOptions | None) -> None:
        super().__init__(f"airm-connect:index:{type(self).__name__}", name, None, opts)
        self.cluster = cluster
        # An edge on a component is not recorded on its children, so each of them gets it too.
        first = pulumi.ResourceOptions(parent=self, depends_on=[cluster.claim] if cluster.claim else [])
        self._base = first.merge(pulumi.ResourceOptions(depends_on=opts.depends_on if opts else None))

    def _after(self, resources: Sequence[pulumi.Resource]) -> pulumi.ResourceOptions:
        return self._base.merge(pulumi.ResourceOptions(depends_on=list(resources)))

    def _in_cluster(self, resources: Sequence[pulumi.Resource]) -> pulumi.ResourceOptions:
        return self._after(resources).merge(pulumi.ResourceOptions(provider=self.cluster.provider))

    def _named(self, stem: str) -> str:
        return f"{self.cluster.name}-{stem}"

    def _namespace(self, stem: str, name: str, pod_security: PodSecurity) -> Namespace:
        props = self.cluster.connection | {"name": name, "podSecurity": pod_security}
        return Namespace(self._named(stem), props, self._after([]))

    def _objects(self, objects: Iterable[Json], after: Resources) -> Resources:
        return [
            declare_object(
                self._named(obj["metadata"]["name"].removeprefix("airm-")), obj, self._in_cluster(after)
            )
            for obj in objects
        ]

    def _install(self, install: Install) -> Resources:
        """Declare a part, unless it is left out, and return what must exist for it to count as running."""
        part, cluster = install.part, self.cluster
        if install.settings.mode == "external":
            return []
        # CRDs and namespaces need nothing, so they start at once.
        crds: Resources = [self._crd_bundle(install, part.crds)] if part.crds else []
        ready = list(crds)
        if part.controller:
            namespace = self._namespace(part.name, install.namespace, install.pod_security)
            ready += [namespace, *self._objects(install.before, [namespace]), *cluster.prerequisites(part)]
        # Ownership ends with the uninstall, so it waits for all that the controller needs.
        running: Resources = [self._ownership(install, ready)]
        match part.controller:
            case Chart() as chart:
                running = [self._release(install, chart, running)]
            case Manifest() as manifest:
                running = [self._manifest(install, manifest, running)]
        running += self._objects(install.after, running)
        cluster.provide(Need(part.key, "crds"), crds or running)
        cluster.provide(Need(part.key, "running"), running)
        return running

    def _ownership(self, install: Install, after: Resources) -> Ownership:
        props = self.cluster.connection | {
            "stack": self.cluster.stack,
            "owner": self.cluster.owner,
            "part": install.part.key,
            "namespace": install.namespace,
            "release": install.part.name if isinstance(install.part.controller, Chart) else "",
            "timeoutSeconds": install.settings.timeout_seconds,
        }
        return Ownership(self._named(install.part.name), props, self._after(after))

    def _crd_bundle(self, install: Install, source: Source) -> CrdBundle:
        file = self.cluster.staging.stage(source, install.version)
        props = self.cluster.connection | {
            "part": install.part.key,
            "file": str(file),
            "digest": hashlib.sha256(file.read_bytes()).hexdigest(),
            "namespace": install.namespace,
            "skippedGroups": list(install.skipped_crd_groups),
            "timeoutSeconds": install.settings.timeout_seconds,
        }
        return CrdBundle(self._named(install.part.name), props, self._after([]))

    def _release(self, install: Install, chart: Chart, after: Resources) -> pulumi.Resource:
        staging = self.cluster.staging
        return k8s.helm.v3.Release(
            self._named(install.part.name),
            name=install.part.name,
            namespace=install.namespace,
            chart=str(staging.stage(chart, install.version)),
            values=as_input(install.values),
            allow_null_values=True,  # Or empty lists are dropped.
            reset_values=True,  # Or Helm reuses the last values when there are none.
            skip_crds=install.part.crds is not None,
            postrender=staging.post_renderer() if install.post_render else None,
            timeout=install.settings.timeout_seconds,
            max_history=10,
            opts=self._in_cluster(after).merge(pulumi.ResourceOptions(retain_on_delete=True)),
        )

    def _manifest(self, install: Install, manifest: Manifest, after: Resources) -> pulumi.Resource:
        objects = contents.controller(self.cluster.staging.stage(manifest, install.version), install)
        return k8s.yaml.v2.ConfigGroup(
            self._named(install.part.name), objs=objects, opts=self._in_cluster(after)
        )
