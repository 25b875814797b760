"""How a part becomes resources."""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import pulumi
import pulumi_kubernetes as k8s

from airm_connect.catalog.parts import Chart, Manifest, Need, Source
from airm_connect.charts import contents
from airm_connect.checks.plan import THIS_STACK, Decision
from airm_connect.desired import image_mirror
from airm_connect.desired.install import Install
from airm_connect.desired.namespaces import PodSecurity
from airm_connect.manifests import Json, label_of, manifest, merge

from . import progress
from .cluster import Cluster
from .resources import CrdBundle, Namespace, ObjectGroup, Ownership, Vacancy, as_input, declare_object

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
        if f"Namespace {name}" in self.cluster.missing:
            props["resume"] = True
        return Namespace(self._named(stem), props, self._after([]))

    def _objects(self, objects: Iterable[Json], after: Resources, *, retain: bool = False) -> Resources:
        options = self._in_cluster(after).merge(pulumi.ResourceOptions(retain_on_delete=retain))
        return [
            declare_object(self._named(_stem(obj)), obj, options, gone=label_of(obj) in self.cluster.missing)
            for obj in objects
        ]

    def _install(self, install: Install) -> Resources:
        """Declare a part, unless it is left out, and return what must exist for it to count as running."""
        part, cluster, retain = install.part, self.cluster, install.settings.retain
        if install.left_out:
            return []
        install = cluster.staging.fitted(image_mirror.apply(install, cluster.site))
        if not cluster.preflighted:
            self._base = self._after([self._vacancy(install)])
        decision = cluster.decisions.get(part.key, Decision(THIS_STACK))
        controller, bundle = (None, None) if install.objects_only else (part.controller, part.crds)
        crd_bundle = self._crd_bundle(install, bundle, decision) if bundle else None
        crds: Resources = [crd_bundle] if crd_bundle else []
        ready = list(crds)
        if install.namespace:
            namespace = self._namespace(part.name, install.namespace, install.pod_security)
            ready += [
                namespace,
                *self._objects(install.before, [namespace], retain=retain),
                *cluster.prerequisites(part),
            ]
        for obj in install.chain:
            ready = ready + self._objects([obj], ready, retain=retain)
        # Ownership ends with the uninstall, so it waits for all that the controller needs.
        ownership = self._ownership(install, decision, ready)
        if not (bundle or part.needs):
            cluster.head_start.append(ownership)
        running: Resources = [ownership]
        match controller:
            case Chart():
                running = [self._release(install, controller, decision, ownership)]
            case Manifest():
                running = [self._manifest(install, controller, running)]
        running += self._objects(_under(crd_bundle, install), running, retain=retain)
        running += self._objects(install.last, running, retain=retain)
        cluster.provide(Need(part.key, "crds"), crds or running)
        cluster.provide(Need(part.key, "running"), running)
        return running

    def _identity(self, install: Install) -> Json:
        has_release = isinstance(install.part.controller, Chart) and not install.objects_only
        return {
            **self.cluster.connection,
            "stack": self.cluster.stack,
            "part": install.mark,
            "namespace": install.namespace,
            "release": install.part.name if has_release else "",
        }

    def _vacancy(self, install: Install) -> Vacancy:
        objects = [] if install.settings.adopt else list(install.objects)
        if isinstance(source := install.part.controller, Manifest):
            objects += contents.controller(self.cluster.staging.stage(source, install.version), install)
        names = [
            manifest(obj["apiVersion"], obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"))
            for obj in objects
        ]
        return Vacancy(self._named(install.mark), self._identity(install) | {"objects": names}, self._after([]))

    def _ownership(self, install: Install, decision: Decision, after: Resources) -> Ownership:
        props = self._identity(install) | {
            "owner": self.cluster.owner,
            "timeoutSeconds": install.settings.timeout_seconds,
            "retain": install.settings.retain,
            "resume": decision.resume,
            "leftoverCrds": [name for name in decision.leftover_crds if install.part.templates_crd(name)],
        }
        stem = "device-config" if install.objects_only else install.part.name
        return Ownership(self._named(stem), props, self._after(after))

    def _crd_bundle(self, install: Install, source: Source, decision: Decision) -> CrdBundle:
        file = self.cluster.staging.stage(source, install.version)
        props = self.cluster.connection | {
            "part": install.part.key,
            "file": str(file),
            "digest": hashlib.sha256(file.read_bytes()).hexdigest(),
            "namespace": install.namespace,
            "skippedGroups": list(install.skipped_crd_groups),
            "timeoutSeconds": install.settings.timeout_seconds,
            "leftoverCrds": list(decision.leftover_crds),
        }
        return CrdBundle(self._named(install.part.name), props, self._after(self.cluster.head_start))

    def _release(self, install: Install, chart: Chart, decision: Decision, ownership: Ownership) -> pulumi.Resource:
        staging = self.cluster.staging
        # Pulumi compares inputs, not Helm's status. So a new description makes it act, and is ignored
        # from then on; `replace` lets an install go over a release that the state does not know.
        options = pulumi.ResourceOptions(
            retain_on_delete=True,
            # The first is no reason to upgrade a release that was installed without it.
            ignore_changes=["disableOpenapiValidation", *(() if decision.resume else ("description", "replace"))],
            replace_on_changes=["description"] if decision.resume == "reinstall" else [],
        )
        release = k8s.helm.v3.Release(
            self._named(install.part.name),
            name=install.part.name,
            namespace=install.namespace,
            chart=str(staging.stage(chart, install.version)),
            values=as_input(install.values),
            allow_null_values=True,  # Or empty lists are dropped.
            reset_values=True,  # Or Helm reuses the last values when there are none.
            skip_crds=install.part.crds is not None,
            # Where the server validates fields itself, Helm parses its schema for each object and checks nothing.
            disable_openapi_validation=True,
            postrender=staging.post_renderer(install),
            timeout=install.settings.timeout_seconds,
            max_history=10,
            description=f"Resumed at {datetime.now(UTC):%FT%TZ}" if decision.resume else None,
            replace=bool(decision.resume) or None,
            opts=self._in_cluster([ownership]).merge(options),
        )
        progress.explain_waits(self.cluster.site, install, ownership, release)
        return release

    def _manifest(self, install: Install, source: Manifest, after: Resources) -> pulumi.Resource:
        objects = contents.controller(self.cluster.staging.stage(source, install.version), install)
        timeout = f"{install.settings.timeout_seconds}s"
        options = pulumi.ResourceOptions(
            retain_on_delete=install.settings.retain, custom_timeouts=pulumi.CustomTimeouts(timeout, timeout, timeout)
        )
        each = self._in_cluster(after).merge(options)
        return ObjectGroup(self._named(install.part.name), objects, self, each, self.cluster.missing)


def _stem(obj: Json) -> str:
    """Kaiwo has a pull secret of one name in its own namespace and in kube-system."""
    metadata = obj["metadata"]
    twin = obj.get("type") == "kubernetes.io/dockerconfigjson" and metadata["namespace"] == "kube-system"
    return str(metadata["name"].removeprefix("airm-")) + "-kube-system" * twin


def _under(bundle: CrdBundle | None, install: Install) -> Sequence[Json]:
    """Our custom resources, with a value that a preview cannot know while their CRDs are about to change.

    Otherwise it would try a new version's fields against the old schema, and fail.
    """
    if not bundle:
        return install.after
    annotations = {"airm-connect/crd-version": bundle.names.apply(lambda _: install.version)}
    return [merge(obj, {"metadata": {"annotations": annotations}}) for obj in install.after]
