"""A component: it turns steps of a plan into resources."""

import hashlib
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import cast

import pulumi
import pulumi_kubernetes as k8s
import pulumi_random
from pydantic import SecretStr

from airm_connect.charts.sources import Chart
from airm_connect.kube.manifests import Json, label_of, manifest, map_secrets, merge
from airm_connect.parts.kit.decision import THIS_STACK, Decision
from airm_connect.parts.kit.install import Generated, Install
from airm_connect.plan import annotations, installs, objects, steps
from airm_connect.plan.graph import Plan
from airm_connect.providers import inputs

from . import gate, progress, registration, releases
from .cluster import Cluster
from .objects import FORCE, RESTORED_PATH, ObjectGroup, as_input, declare_object, resource, restored_now
from .resources import CrdBundle, Guard, Namespace, Ownership, Vacancy, Webhook

Made = dict[steps.Step, pulumi.Resource]


class Component(pulumi.ComponentResource):
    generated_password: pulumi.Output[str] | None = None
    """The one that its part asked for, if any."""

    def __init__(self, name: str, cluster: Cluster, opts: pulumi.ResourceOptions | None, type_name: str = "") -> None:
        super().__init__(f"airm-connect:index:{type_name or type(self).__name__}", name, None, opts)
        self.cluster = cluster
        # An edge on a component is not recorded on its children, so each of them gets it too.
        first = pulumi.ResourceOptions(parent=self, depends_on=[cluster.claim] if cluster.claim else [])
        self._depends_on = opts.depends_on if opts else None
        self._base = first.merge(pulumi.ResourceOptions(depends_on=self._depends_on))
        self._vacancies: dict[str, Vacancy] = {}

    def _install(self, *wanted: Install, **keys: object) -> None:
        """For a component that is used alone: plan its parts, and declare them behind the gate.

        `keys` are the fields of `StackConfig` that the component's arguments stand for.
        """
        cluster = self.cluster
        plan, made = Plan.of(installs.finished(cluster.site, *wanted), cluster.staging), Made()
        vacancies = [vacancy for install in plan.installs for vacancy in self._vacancy(install, plan)]
        self._base = self._base.merge(gate.alone(cluster, plan, keys, vacancies, self._depends_on))
        for step in plan.steps:
            self.declare(step, plan, made)
        guards = {install.part.key: self.guard(install.mark or install.part.key, made) for install in plan.installs}
        for need, providers in plan.provides.items():
            # Whatever needs a part is then removed before that part's Guard looks for dependants.
            cluster.provide(need, [*(made[step] for step in providers), guards[need.part]])
        self.register_outputs({})

    def guard(self, key: str, made: Made) -> Guard:
        """Declare the resource that passes the gate of a removal before Pulumi deletes any of a part's resources."""
        props = inputs.GuardInputs.model_construct(
            **self.cluster.connection, stack=self.cluster.stack, owner=cast(str, self.cluster.owner), part=key
        )
        own = [resource for step, resource in made.items() if key in (step.install.part.key, step.install.mark)]
        return Guard(self._named(key), props, self._base.merge(pulumi.ResourceOptions(depends_on=own)))

    def declare(
        self, step: steps.Step, plan: Plan, made: Made, *, again: bool = False, check: gate.Check | None = None
    ) -> None:
        """`made` holds the resources of the earlier steps, and gains this one's. With `again`, the step runs even if
        its inputs are the same. `check` must pass before it starts."""
        after = [*(made[earlier] for earlier in step.after), *self._vacancy(step.install, plan)]
        if isinstance(step, steps.OwnershipStep) or (isinstance(step, steps.ObjectStep) and step.gated):
            after += self.cluster.prerequisites(step.install.part)  # Of other plans on the same cluster.
        options, name = self._base.merge(pulumi.ResourceOptions(depends_on=after)), self._named(step.name)
        if check:
            options = options.merge(gate.after(after, check))
        in_cluster = options.merge(pulumi.ResourceOptions(provider=self.cluster.provider))
        match step:
            case steps.NamespaceStep():
                made[step] = self._namespace(step, options)
            case steps.PasswordStep():
                made[step] = password = pulumi_random.RandomPassword(name, length=40, special=False, opts=options)
                self.generated_password = password.result
            case steps.CrdBundleStep():
                made[step] = self._bundle(step, plan, options, again=again)
            case steps.RegistrationStep():
                made[step] = registration.declare(name, step, self.cluster, options, again=again)
            case steps.OwnershipStep():
                made[step] = self._ownership(step, options)
            case steps.ReleaseStep():
                made[step] = self._release(step, in_cluster, again=again)
                progress.explain_waits(self.cluster.site, step.install, after[0], made[step])
            case steps.WebhookStep():
                made[step] = self._webhook(step, cast(k8s.helm.v3.Release, after[0]), options)
            case steps.ObjectGroupStep():
                made[step] = self._manifest(step, plan, in_cluster)
            case steps.ObjectStep():
                made[step] = self._object(step, made, in_cluster)
            case steps.RestartStep():
                made[step] = self._restart(step, in_cluster, again=again)

    def _named(self, stem: str) -> str:
        return f"{self.cluster.name}-{stem}"

    def _decision(self, install: Install) -> Decision:
        return self.cluster.decisions.get(install.part.key, Decision(THIS_STACK))

    def _identity(self, install: Install) -> Json:
        has_release = isinstance(install.controller, Chart)
        return {
            **self.cluster.connection,
            "stack": self.cluster.stack,
            "part": install.mark,
            "namespace": install.namespace,
            "release": install.part.name if has_release else "",
        }

    def _vacancy(self, install: Install, plan: Plan) -> Iterable[Vacancy]:
        if self.cluster.preflighted or not install.mark:
            return ()
        if install.mark not in self._vacancies:
            claimed = [
                manifest(obj["apiVersion"], obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"))
                for step in plan.steps_of(install)
                if isinstance(step, steps.ObjectGroupStep)
                or (isinstance(step, steps.ObjectStep) and not install.settings.adopt)
                for obj in objects.of(step, plan.project)
                if obj not in install.kept
            ]
            props = inputs.VacancyInputs.model_construct(**self._identity(install), objects=claimed)
            self._vacancies[install.mark] = Vacancy(self._named(install.mark), props, self._base)
        return [self._vacancies[install.mark]]

    def _namespace(self, step: steps.NamespaceStep, options: pulumi.ResourceOptions) -> Namespace:
        props = inputs.NamespaceInputs.model_construct(
            **self.cluster.connection,
            name=step.namespace,
            pod_security=step.pod_security,
            metadata=step.install.metadata,
            resume=f"Namespace {step.namespace}" in self.cluster.missing,
        )
        return Namespace(self._named(step.name), props, options)

    def _bundle(
        self, step: steps.CrdBundleStep, plan: Plan, options: pulumi.ResourceOptions, *, again: bool
    ) -> CrdBundle:
        install, decision = step.install, self._decision(step.install)
        props = inputs.BundleInputs.model_construct(
            **self.cluster.connection,
            part=install.part.key,
            file=str(step.file),
            digest=hashlib.sha256((plan.project / step.file).read_bytes()).hexdigest(),
            namespace=install.namespace,
            skipped_groups=list(install.skipped_crd_groups),
            timeout_seconds=install.settings.timeout_seconds,
            leftover_crds=list(decision.leftover_crds),
            metadata=install.metadata,
            crd_releases=list(decision.crd_releases),
            resume=again,
        )
        return CrdBundle(self._named(step.name), props, options)

    def _ownership(self, step: steps.OwnershipStep, options: pulumi.ResourceOptions) -> Ownership:
        install, decision = step.install, self._decision(step.install)
        props = inputs.OwnershipInputs.model_construct(
            **self._identity(install),
            owner=cast(str, self.cluster.owner),
            timeout_seconds=install.settings.timeout_seconds,
            retain=install.settings.retain,
            resume=decision.resume,
            leftover_crds=[name for name in decision.leftover_crds if install.part.templates_crd(name)],
        )
        return Ownership(self._named(step.name), props, options)

    def _release(self, step: steps.ReleaseStep, options: pulumi.ResourceOptions, *, again: bool) -> pulumi.Resource:
        install, resume = step.install, self._decision(step.install).resume
        # Pulumi compares inputs, not Helm's status. So a new description makes it act, and is ignored
        # from then on; `replace` lets an install go over a release that the state does not know.
        own = pulumi.ResourceOptions(
            retain_on_delete=True,
            additional_secret_outputs=releases.SECRET_OUTPUTS,
            ignore_changes=[
                # No reason to upgrade a release that was installed without these.
                "disableOpenapiValidation",
                "disableWebhooks",
                *(() if resume or again else ["description"]),
                *(() if resume else ["replace"]),
            ],
            replace_on_changes=["description"] if resume == "reinstall" else [],
        )
        return k8s.helm.v3.Release(
            self._named(step.name),
            name=install.part.name,
            namespace=install.namespace,
            chart=str(step.file),
            values=as_input(install.values),
            allow_null_values=True,  # Or empty lists are dropped.
            reset_values=True,  # Or Helm reuses the last values when there are none.
            skip_crds=install.part.crds is not None,
            # Where the server validates fields itself, Helm parses its schema for each object and checks nothing.
            disable_openapi_validation=True,
            # Despite their names, every hook of an install, and of an upgrade.
            disable_webhooks="install" not in install.hooks or None,
            disable_crd_hooks="upgrade" not in install.hooks or None,
            postrender=releases.post_renderer(step, self.cluster.staging.project),
            timeout=install.settings.timeout_seconds,
            max_history=10,
            description=f"Resumed at {datetime.now(UTC):%FT%TZ}" if resume or again else None,
            replace=bool(resume) or None,
            opts=options.merge(own),
        )

    def _webhook(
        self, step: steps.WebhookStep, release: k8s.helm.v3.Release, options: pulumi.ResourceOptions
    ) -> Webhook:
        props = inputs.WebhookInputs.model_construct(
            **self.cluster.connection,
            body=step.body,
            revision=cast(int, release.status.apply(lambda status: status and status.revision)),
            timeout_seconds=step.install.settings.timeout_seconds,
        )
        return Webhook(self._named(step.name), props, options)

    def _manifest(self, step: steps.ObjectGroupStep, plan: Plan, options: pulumi.ResourceOptions) -> ObjectGroup:
        settings = step.install.settings
        timeouts = pulumi.CustomTimeouts(*[f"{settings.timeout_seconds}s"] * 3)
        each = options.merge(pulumi.ResourceOptions(retain_on_delete=settings.retain, custom_timeouts=timeouts))
        return ObjectGroup(self._named(step.name), objects.of(step, plan.project), self, each, self.cluster.missing)

    def _object(self, step: steps.ObjectStep, made: Made, options: pulumi.ResourceOptions) -> pulumi.Resource:
        install, password = step.install, self.generated_password
        body = annotations.applied(step.body, step.handling, install.settings.timeout_seconds)
        if password is not None:
            body = map_secrets(body, lambda each: _following(password, each))
        if step.schema_from:
            # A value that a preview cannot know while the CRDs are about to change. Otherwise it would try a new
            # version's fields against the old schema, and fail.
            version = cast(CrdBundle, made[step.schema_from]).names.apply(lambda _: install.version)
            body = merge(body, {"metadata": {"annotations": {"airm-connect/crd-version": version}}})
        # The version is part of the type. Unaliased, an upgrade would create the object and then delete it.
        aliases = [pulumi.Alias(type_=f"kubernetes:{api}:{body['kind']}") for api in step.handling.other_apis]
        held = ["data", "spec"] if label_of(body) in self.cluster.held else []
        options = options.merge(
            pulumi.ResourceOptions(retain_on_delete=step.retain, aliases=aliases, ignore_changes=held)
        )
        return declare_object(self._named(step.name), body, options, gone=label_of(body) in self.cluster.missing)

    def _restart(self, step: steps.RestartStep, options: pulumi.ResourceOptions, *, again: bool) -> pulumi.Resource:
        """A Deployment that Helm makes again lacks our fields."""
        ignored, restored = ([], restored_now()) if again else ([RESTORED_PATH], {})
        if pulumi.runtime.is_dry_run():  # An unknown input keeps a preview from patching what is not there yet.
            restored = dict.fromkeys(restored, pulumi.UNKNOWN)
        body = as_input(merge(step.body, {"metadata": {"annotations": FORCE | restored}}))
        # Undoing the patch would restart pods that are about to be removed.
        options = options.merge(pulumi.ResourceOptions(retain_on_delete=True, ignore_changes=ignored))
        return resource(self._named(step.name), body, options, "Patch")


def _following(password: pulumi.Output[str], secret: SecretStr) -> object:
    if not isinstance(secret, Generated):
        return secret
    text: pulumi.Input[str] = password.apply(secret.given)
    return pulumi.Output.secret(text)
