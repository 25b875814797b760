"""A stack's export: deciding with or without its cluster, and finding it again there. None of it needs a backend."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from airm_connect.changes.change_set import ChangeSet
from airm_connect.charts import contents
from airm_connect.charts.staging import Staging
from airm_connect.cluster import identity, marks
from airm_connect.cluster import view as cluster_view
from airm_connect.cluster.view import View
from airm_connect.config.fields import Encrypted
from airm_connect.config.models import StackConfig
from airm_connect.errors import ConfigError, ConnectError, Problem, Unreachable
from airm_connect.export import checks, record, target
from airm_connect.export import folder as folders
from airm_connect.export.lock import ExportLock, ExportTarget, Observed
from airm_connect.export.stages import Stages
from airm_connect.findings.finding import Finding
from airm_connect.kube import versions
from airm_connect.kube.client.api import Api
from airm_connect.parts.kit import policy
from airm_connect.parts.kit.context import Rewrite
from airm_connect.parts.kit.last_applied import LastApplied
from airm_connect.parts.kit.record import Record
from airm_connect.parts.registry import PARTS
from airm_connect.plan import outputs, steps
from airm_connect.plan.graph import Plan
from airm_connect.preflight.assessment import Assessment
from airm_connect.project import git, stacks


@dataclass(frozen=True)
class Export:
    folder: Path
    config: StackConfig
    staging: Staging
    target: ExportTarget
    earlier: ExportLock | None
    view: View | None
    assessment: Assessment

    @classmethod
    def decide(cls, project: Path, stack: str, folder: Path, flags: Mapping[str, str | None], *, offline: bool) -> Self:
        config = stacks.without_secrets(project, stack, made_by_hand=True)
        earlier = ExportLock.read(folder)
        staging = Staging(project, stack.rpartition("/")[2], config)
        problems = list(checks.problems(config))
        if isinstance(config.kubeconfig, Encrypted) and not offline:
            problems.append(
                Problem("kubernetes:kubeconfig", "is a secret, which an export cannot read. Use $KUBECONFIG")
            )
        if earlier and earlier.stack != staging.stack:
            problems.append(Problem("DIR", f"holds the export of stack {earlier.stack}. Choose another folder"))
        if problems:
            raise ConfigError(problems)
        where = target.of(flags, earlier.target if earlier else None, git.path_in_repository(folder) or folder.name)
        previous = earlier.record if earlier else checks.FIRST
        if offline:
            return cls(folder, config, staging, where, earlier, None, checks.as_recorded(config, previous, staging))
        try:
            api = Api.of(config)
            view = cluster_view.read(api)
        except Unreachable as error:
            raise ConnectError(f"{error}.\nTo export without looking at the cluster, pass --offline.") from None
        claim = view.marked.get(marks.CLAIM)
        if claim and claim.owner == marks.EXPORT:  # What has been applied, from this folder or from another.
            previous = record.read(api).record.model_copy(update={"cluster_uid": previous.cluster_uid})
        return cls(folder, config, staging, where, earlier, view, checks.with_cluster(config, previous, view, staging))

    def render(self) -> tuple[ExportLock, Stages, folders.Files]:
        changes, context = self._changes, self.assessment.context(self.config)
        plan = changes.plan
        known_uid = self.earlier.record.cluster_uid if self.earlier else ""
        facts = context.facts.model_copy(update={"chart_folder": ""})
        stored = {"facts": facts, "steps": plan.digests, "clusterUid": self.view.uid if self.view else known_uid}
        locked = ExportLock(
            format=1,
            stack=self.staging.stack,
            target=self.target,
            observed=self._observed(plan),
            record=Record.model_validate(outputs.describe(context, changes.installs) | stored),
        )
        stages = Stages.of(plan, locked.observed)
        return locked, stages, folders.files(locked, plan, stages, policy.metadata(self.config.policy))

    def offline_findings(self, files: folders.Files) -> list[Finding]:
        """Check the change from what the folder holds to `files`."""
        before = folders.held(self.folder, self.earlier.files if self.earlier else ())

        def rewrites(kind: str) -> list[Rewrite]:
            old, new = folders.objects(before, kind), folders.objects(files, kind)
            return [Rewrite(old.get(name), new.get(name)) for name in old | new if old.get(name) != new.get(name)]

        return checks.offline(self._changes, rewrites)

    @property
    def _changes(self) -> ChangeSet:
        assert self.assessment.changes, "an export that preflight has stopped is not rendered"
        return self.assessment.changes

    def _observed(self, plan: Plan) -> Observed:
        if not self.view:
            return self.earlier.observed if self.earlier else Observed()
        charts = (plan.project / step.file for step in plan.steps if isinstance(step, steps.ReleaseStep))
        asked = set[str]().union(*map(contents.asked_apis, charts))
        major, minor, _ = versions.numbers(self.view.version) or (1, 0, 0)
        return Observed(
            kubernetes=f"{major}.{minor}.0",
            apis=tuple(sorted(filter(self.view.serves_any, asked))),
            theirs=tuple(sorted(checks.theirs(self.assessment, plan, self.view))),
        )


def applied(project: Path, stack: str, seconds: float) -> tuple[StackConfig, LastApplied] | None:
    """Return the config and what was last applied, if the stack's cluster has an export.

    An error that keeps us from telling also gives None. Pulumi's route then reports that error.
    """
    claim = None
    with suppress(ConnectError):
        config = stacks.without_secrets(project, stack, made_by_hand=True)
        api = Api.of(config, seconds)
        claim = marks.read(api).get(marks.CLAIM)
    if not claim or claim.owner != marks.EXPORT:
        return None
    identity.require_exportable(claim, stack.rpartition("/")[2])
    return config, record.read(api)


def clean_up(api: Api, seconds: float) -> None:
    """Do what `pulumi destroy` does after each uninstall, for the parts that no longer run."""
    view = cluster_view.read(api)
    if claim := view.marked.get(marks.CLAIM):
        raise ConnectError(f"Stack {claim.stack} still has this cluster. Remove its export, or destroy it, first.")
    for part in PARTS.values():
        if not view.controllers(part.signature):
            part.removal.clean_up(api, part.namespace or "", seconds)
