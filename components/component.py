"""What the seven components share: from arguments to config, to a plan, to resources."""

from collections.abc import Mapping, Sequence
from typing import cast

import pulumi

from airm_connect.config.settings import PartSettings
from airm_connect.errors import ConfigError
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit.decision import EXTERNAL
from airm_connect.parts.kit.part import Part
from airm_connect.plan import steps
from airm_connect.plan.graph import Plan
from airm_connect.preflight import Assessment
from airm_connect.preflight.alone import LoneRun
from airm_connect.providers.inputs import GuardInputs
from airm_connect.validation import rules

from . import lone
from .cluster import Cluster
from .declare import Declarer
from .gate import Gate, urns_of
from .objects import ObjectGroup
from .resources import Guard


class Component(pulumi.ComponentResource):
    """Installs some parts. Its outputs resolve once all its resources are there, so their users wait for those."""

    parts: Sequence[Part]
    """The parts, each after those that it needs. The last is the one that the component is named after."""
    namespace: pulumi.Output[str]
    version: pulumi.Output[str]
    """The version that is installed or reused. Empty where there is none, or where it is not known."""
    ready: pulumi.Output[bool]
    """True for a part that is installed or reused, and false for one that is left out. GPU nodes are not awaited."""
    generated_password: pulumi.Output[str] | None = None
    """The password that one of the parts asked for, if any."""

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        opts: pulumi.ResourceOptions | None,
        *,
        components: Mapping[str, PartSettings],
        keys: Mapping[str, object] | None = None,
        facts: Json | None = None,
        late_text: pulumi.Output[str] | None = None,
        type_name: str = "",
    ) -> None:
        """Decide on the parts, plan them, and declare a resource for each step.

        `components` and `keys` are the fields of the stack's config for which the subclass's arguments stand, and
        `facts` those of `Facts`. `late_text` is the output from which any `LateSecret` among the keys follows.
        """
        super().__init__(f"airm-connect:index:{type_name or type(self).__name__}", name, None, opts)
        self.cluster = cluster
        config = cluster.config_with(components, keys or {})
        if problems := list(rules.problems(config, self.parts)):
            raise ConfigError(problems)

        depends_on = opts.depends_on if opts else None
        if cluster.preflight:
            assessment, gate = cluster.preflight
        else:
            given_facts = {"lone_stack": "" if cluster.claim else cluster.stack, **(facts or {})}
            run = LoneRun(self.parts, config, given_facts, cluster.staging)
            assessment, gate = lone.preflight(cluster, run, depends_on, late_text)
        self._context = assessment.context(config)
        plan = cluster.add(self.parts, self._context)

        # An edge on a component is not recorded on its children, so each of them gets it too.
        own = pulumi.ResourceOptions(parent=self, depends_on=[cluster.claim] if cluster.claim else [])
        self._options = own.merge(pulumi.ResourceOptions(depends_on=depends_on))
        self._declare_steps(plan, Declarer(self, cluster, assessment, late_text), gate)
        self._declare_guards(plan, gate)
        self._register_outputs(plan, assessment, gate)

    def _declare_steps(self, plan: Plan, declarer: Declarer, gate: Gate) -> None:
        resources = self.cluster.resources
        for step in plan.steps:
            after = [resources[earlier] for earlier in step.after]
            options = self._options.merge(pulumi.ResourceOptions(depends_on=[*after, *self._guards_before(step)]))
            resources[step] = declarer.declare(step, options.merge(gate.before(step.key, after)))
            if isinstance(step, steps.PasswordStep):
                self.generated_password = declarer.late_text

    def _guards_before(self, step: steps.Step) -> list[pulumi.Resource]:
        """List the guards of other components' parts, so that the step is gone before those look for dependants."""
        if isinstance(step, steps.CrdBundleStep):  # A bundle only takes turns with the one before it.
            return []
        needed = {earlier.install.part.key for earlier in step.after}
        return [guard for key, guard in self.cluster.guards.items() if key in needed]

    def _declare_guards(self, plan: Plan, gate: Gate) -> None:
        """Put a `Guard` behind a part's resources, which checks a removal before Pulumi deletes any of them."""
        if not self.cluster.preflight:
            for install in plan.installs:
                guard = self._guard(install.mark or install.part.key, plan.steps_of(install.part), gate)
                self.cluster.guards[install.part.key] = guard
            return
        # A whole stack has a Seal, and needs guards only while its first `up` is unfinished.
        for part in self.parts:
            if part.deleted_by_pulumi:
                self._guard(part.key, plan.steps_of(part), gate)

    def _guard(self, key: str, guarded: list[steps.Step], gate: Gate) -> Guard:
        cluster = self.cluster
        props = GuardInputs.model_construct(
            **cluster.connection, stack=cluster.stack, owner=cast(str, cluster.owner), part=key
        )
        options = self._options.merge(pulumi.ResourceOptions(depends_on=[cluster.resources[step] for step in guarded]))
        return Guard(f"{cluster.name}-{key}", props, options.merge(pulumi.ResourceOptions(depends_on=gate.passed)))

    def _register_outputs(self, plan: Plan, assessment: Assessment, gate: Gate) -> None:
        created = []
        for step in plan.steps:
            resource = self.cluster.resources[step]
            created += resource.objects if isinstance(resource, ObjectGroup) else [resource]
        # The gate is a secret wherever it waits for credentials, and these outputs are not.
        done = pulumi.Output.all(urns_of(created), pulumi.Output.unsecret(pulumi.Output.from_input(gate.passed)))
        leading = self.parts[-1]
        if decision := assessment.decisions.get(leading.key):
            namespace, version, ready = decision.namespace, decision.version, decision.owner != EXTERNAL
        else:
            # Nobody decides on the forwarder, which has no publisher and so no version.
            namespace = next((install.namespace for install in plan.installs), "")
            version, ready = "", bool(plan.steps)
        self.namespace = done.apply(lambda _: namespace)
        self.version = done.apply(lambda _: version)
        self.ready = done.apply(lambda _: ready)
        self.register_outputs({"namespace": self.namespace, "version": self.version, "ready": self.ready})


class OtherParts(Component):
    """The component of a part that belongs to none of the seven."""

    def __init__(self, name: str, cluster: Cluster, parts: Sequence[Part], opts: pulumi.ResourceOptions) -> None:
        self.parts = parts
        super().__init__(name, cluster, opts, components={}, type_name=parts[-1].component_type)
