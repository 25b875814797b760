"""Steps of a plan as Pulumi resources."""

import hashlib
from dataclasses import dataclass
from typing import cast

import pulumi
import pulumi_kubernetes as k8s
import pulumi_random
from pydantic import SecretStr

from airm_connect.charts.sources import Chart
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, label_of, map_secrets, merge, present
from airm_connect.parts.kit.decision import Decision
from airm_connect.parts.kit.install import LateSecret
from airm_connect.plan import annotations, steps
from airm_connect.plan.render import render
from airm_connect.preflight import Assessment
from airm_connect.providers import inputs

from . import progress, registration, releases
from .cluster import Cluster
from .objects import FORCE, RESTORED_PATH, ObjectGroup, as_input, declare_object, resource, restored_now
from .resources import CrdBundle, Namespace, Ownership, Webhook


@dataclass
class Declarer:
    """Declares the steps of one component."""

    component: pulumi.ComponentResource
    cluster: Cluster
    assessment: Assessment
    late_text: pulumi.Output[str] | None = None
    """The text from which the steps' `LateSecret`s follow."""

    def declare(self, step: steps.Step, options: pulumi.ResourceOptions) -> pulumi.Resource:
        cluster, again = self.cluster, step.key in self.assessment.again
        name, in_cluster = (
            f"{cluster.name}-{step.name}",
            options.merge(pulumi.ResourceOptions(provider=cluster.provider)),
        )
        match step:
            case steps.NamespaceStep():
                return self._namespace(name, step, options)
            case steps.PasswordStep():
                password = pulumi_random.RandomPassword(name, length=40, special=False, opts=options)
                self.late_text = password.result
                return password
            case steps.CrdBundleStep():
                return self._bundle(name, step, options, again=again)
            case steps.RegistrationStep():
                return registration.declare(name, step, cluster, options, again=again)
            case steps.OwnershipStep():
                return self._ownership(name, step, options)
            case steps.ReleaseStep():
                resume = self._decision(step).resume
                release = releases.declare(name, step, cluster.project, in_cluster, resume=resume, again=again)
                progress.explain_waits(cluster.site, step.install, cluster.resources[step.after[0]], release)
                return release
            case steps.WebhookStep():
                return self._webhook(name, step, options)
            case steps.ObjectGroupStep():
                group = self._object_group(name, step, in_cluster)
                progress.explain_waits(cluster.site, step.install, cluster.resources[step.after[0]], group.objects[-1])
                return group
            case steps.ObjectStep():
                obj = self._object(name, step, in_cluster)
                if workloads.template(step.body) and step.after:
                    progress.explain_waits(cluster.site, step.install, cluster.resources[step.after[-1]], obj)
                return obj
            case steps.RestartStep():
                return self._restart(name, step, in_cluster, again=again)
        raise TypeError(step)

    def _decision(self, step: steps.Step) -> Decision:
        return self.assessment.decisions[step.install.part.key]

    def _namespace(self, name: str, step: steps.NamespaceStep, options: pulumi.ResourceOptions) -> Namespace:
        props = inputs.NamespaceInputs.model_construct(
            **self.cluster.connection,
            name=step.namespace,
            pod_security=step.pod_security,
            default_pod_security=step.install.default_pod_security,
            metadata=step.install.metadata,
            resume=f"Namespace {step.namespace}" in self.assessment.missing,
        )
        return Namespace(name, props, options)

    def _bundle(
        self, name: str, step: steps.CrdBundleStep, options: pulumi.ResourceOptions, *, again: bool
    ) -> CrdBundle:
        install, decision = step.install, self._decision(step)
        props = inputs.BundleInputs.model_construct(
            **self.cluster.connection,
            part=install.part.key,
            file=str(step.file),
            digest=hashlib.sha256((self.cluster.project / step.file).read_bytes()).hexdigest(),
            namespace=install.namespace,
            skipped_groups=list(install.skipped_crd_groups),
            timeout_seconds=install.settings.timeout_seconds,
            leftover_crds=list(decision.leftover_crds),
            metadata=install.metadata,
            crd_releases=list(decision.crd_releases),
            resume=again,
        )
        return CrdBundle(name, props, options)

    def _ownership(self, name: str, step: steps.OwnershipStep, options: pulumi.ResourceOptions) -> Ownership:
        install, decision = step.install, self._decision(step)
        props = inputs.OwnershipInputs.model_construct(
            **self.cluster.connection,
            stack=self.cluster.stack,
            owner=cast(str, self.cluster.owner),
            part=install.mark,
            namespace=install.namespace,
            release=install.release_name if isinstance(install.controller, Chart) else "",
            **present(other_release_name=install.other_release_name),
            timeout_seconds=install.settings.timeout_seconds,
            retain=install.settings.retain,
            resume=decision.resume,
            leftover_crds=[crd for crd in decision.leftover_crds if install.part.templates_crd(crd)],
        )
        return Ownership(name, props, options)

    def _webhook(self, name: str, step: steps.WebhookStep, options: pulumi.ResourceOptions) -> Webhook:
        release = cast(k8s.helm.v3.Release, self.cluster.resources[step.after[0]])
        props = inputs.WebhookInputs.model_construct(
            **self.cluster.connection,
            body=step.body,
            revision=cast(int, releases.revision(release)),
            timeout_seconds=step.install.settings.timeout_seconds,
        )
        return Webhook(name, props, options)

    def _object_group(self, name: str, step: steps.ObjectGroupStep, options: pulumi.ResourceOptions) -> ObjectGroup:
        settings = step.install.settings
        timeouts = pulumi.CustomTimeouts(*[f"{settings.timeout_seconds}s"] * 3)
        options = options.merge(pulumi.ResourceOptions(retain_on_delete=settings.retain, custom_timeouts=timeouts))
        objects = render(step, self.cluster.project).objects
        return ObjectGroup(name, objects, self.component, options, self.assessment.missing)

    def _object(self, name: str, step: steps.ObjectStep, options: pulumi.ResourceOptions) -> pulumi.Resource:
        install = step.install
        body = annotations.applied(self._with_late_secrets(step.body), step.handling, install.settings.timeout_seconds)
        if step.schema_from:
            # A value that a preview cannot know while the CRDs are about to change. Otherwise the preview would try a
            # new version's fields against the old schema, and fail.
            version = cast(CrdBundle, self.cluster.resources[step.schema_from]).names.apply(lambda _: install.version)
            body = merge(body, {"metadata": {"annotations": {"airm-connect/crd-version": version}}})
        # The version is part of the type. Unaliased, an upgrade would create the object and then delete it.
        aliases = [pulumi.Alias(type_=f"kubernetes:{api}:{body['kind']}") for api in step.handling.other_apis]
        held = ["data", "spec"] if label_of(body) in self.assessment.held else []
        own = pulumi.ResourceOptions(retain_on_delete=step.retain, aliases=aliases, ignore_changes=held)
        return declare_object(name, body, options.merge(own), gone=label_of(body) in self.assessment.missing)

    def _restart(
        self, name: str, step: steps.RestartStep, options: pulumi.ResourceOptions, *, again: bool
    ) -> pulumi.Resource:
        # A Deployment that Helm makes again lacks our fields, so a new annotation has Pulumi patch it again.
        ignored, restored = ([], restored_now()) if again else ([RESTORED_PATH], {})
        if pulumi.runtime.is_dry_run():  # An unknown input keeps a preview from patching what is not there yet.
            restored = dict.fromkeys(restored, pulumi.UNKNOWN)
        body = as_input(merge(self._with_late_secrets(step.body), {"metadata": {"annotations": FORCE | restored}}))
        # Undoing the patch would restart pods that are about to be removed.
        options = options.merge(pulumi.ResourceOptions(retain_on_delete=True, ignore_changes=ignored))
        return resource(name, body, options, "Patch")

    def _with_late_secrets(self, body: Json) -> Json:
        def as_output(secret: SecretStr) -> object:
            if self.late_text is None or not isinstance(secret, LateSecret):
                return secret
            text: pulumi.Input[str] = self.late_text.apply(secret.given)
            return pulumi.Output.secret(text)

        filled: Json = map_secrets(body, as_output)
        return filled
