"""`ChangeSet`, on an API server's recorded answers. tests/engine/test_recording.py makes each state of the cluster."""

import pytest

from airm_connect.changes.change_set import ChangeSet
from airm_connect.charts import helm
from airm_connect.cluster import view as cluster_view
from airm_connect.findings.consent import Harm
from airm_connect.kube.comparison import READ_ONLY
from tests import recording
from tests.small_stack import INSTALLED, NEWER, OLDER, ONE_WAY, PART, RECORDING, TOKEN, SmallStack

pytestmark = pytest.mark.needs("helm")

DEPLOYMENT = "Deployment external-secrets/controller"
OUR_CONFIG_MAP = "ConfigMap external-secrets/external-secrets-proxy-ca"
MONITORING = "ServiceAccount external-secrets/monitoring"
HISTORY = "spec.revisionHistoryLimit"
# The part has a secret among its values, so any of its earlier text may be a secret too.
NEW_LOG_LEVEL = {"spec.template.spec.containers[main].env[LOG_LEVEL].value": ("[secret]", "debug")}
LABEL_PATCH = {"target": {"kind": "ConfigMap"}, "patch": {"metadata": {"labels": {"team": "ml"}}}}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    return SmallStack(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def cluster():
    """Reads the cluster in one of its states."""
    answers = recording.read(RECORDING)
    return lambda state: cluster_view.read(recording.Replayer(answers[state]))


def listed(changes):
    found = []
    for change in changes.object_changes():
        fields = {field.field: (field.old, field.new) for field in change.fields}
        found.append((change.cause, change.action, change.label, fields))
    return found


def drift(stack, view):
    """Find the drift as `verify` does, with no config and no staging."""
    return ChangeSet(view, stack.state).drift(PART)


def test_nothing_has_changed_and_no_chart_is_rendered(stack, cluster, monkeypatch):
    monkeypatch.setattr(helm, "render", lambda *_, **__: pytest.fail("a chart was rendered"))
    view = cluster("installed")
    changes = stack.preflight(view)
    assert (changes.due_steps, list(changes.overwrites()), list(changes.version_changes())) == ([], [], [])
    assert listed(changes.with_state(stack.state)) == []
    assert drift(stack, view) == ([], [], None)


def test_a_new_value_is_pending_and_is_no_drift(stack, cluster):
    changes = stack.diff(cluster("installed"), values={"logLevel": "debug"})
    assert listed(changes) == [("pending", "change", DEPLOYMENT, NEW_LOG_LEVEL)]
    assert [workload["metadata"]["name"] for workload in changes.object_changes()[0].restarts] == ["controller"]
    assert changes.drift(PART) == ([], [], None)


def test_an_object_that_a_release_drops_is_deleted_and_one_that_it_gains_is_created(stack, cluster):
    assert listed(stack.diff(cluster("installed"), values={"monitoring": False, "extra": True})) == [
        ("pending", "create", "ServiceAccount external-secrets/extra", {}),
        ("pending", "delete", MONITORING, {}),
    ]


def test_an_upgrade_is_announced_with_what_it_restarts(stack, cluster):
    [finding] = stack.preflight(cluster("installed"), version=NEWER).version_changes()
    assert (finding.level, finding.code) == ("warn", "upgrade")
    assert all(name in finding.message for name in (INSTALLED, NEWER, DEPLOYMENT))


def test_an_upgrade_to_a_storage_version_that_the_cluster_lacks_is_one_way(stack, cluster):
    [harm] = stack.preflight(cluster("installed"), version=ONE_WAY).version_changes()
    assert (type(harm), harm.code) == (Harm, "one-way")
    assert [loss.lost for loss in harm.losses] == [{"external-secrets.io/v1"}]
    assert "external-secrets.io/v1beta1" in harm.message


def test_a_downgrade_is_a_harm(stack, cluster):
    [harm] = stack.preflight(cluster("installed"), version=OLDER).version_changes()
    assert (type(harm), harm.code) == (Harm, "downgrade")
    assert "secretstores.external-secrets.io" in harm.sentence


def test_a_new_secret_is_pending_and_neither_value_is_shown(stack, cluster):
    [change] = stack.diff(cluster("installed"), token="second-t0ken").object_changes()
    assert (change.cause, change.label) == ("pending", DEPLOYMENT)
    assert [(field.old, field.new) for field in change.fields] == [("[secret]", "[secret]")]
    assert TOKEN not in str(change.fields)


def test_an_edit_is_drift_for_verify_and_for_diff_alike(stack, cluster):
    view = cluster("edited")
    [edited], deleted, other_revision = drift(stack, view)
    [change] = stack.diff(view).object_changes()
    assert (deleted, other_revision) == ([], None)
    assert (change.cause, change.label, change.by_up) == ("drift", DEPLOYMENT, False)
    assert list(change.fields) == edited.outcome.drift
    assert [(field.field, field.old, field.new) for field in change.fields] == [(HISTORY, 9, 3)]


def test_an_object_is_dry_run_once_for_its_drift(stack, cluster, monkeypatch):
    view, methods = cluster("edited"), []
    request = view.api.request

    def counted(method, path, *others, **options):
        methods.append((method, path.rpartition("/")[2]))
        return request(method, path, *others, **options)

    monkeypatch.setattr(view.api, "request", counted)
    stack.diff(view).object_changes()
    assert methods.count(("PATCH", "controller")) == 1


def test_one_object_has_both_a_pending_change_and_drift(stack, cluster):
    changes = stack.diff(cluster("edited"), values={"logLevel": "debug"})
    assert listed(changes) == [
        ("pending", "change", DEPLOYMENT, NEW_LOG_LEVEL),
        ("drift", "change", DEPLOYMENT, {HISTORY: (9, 3)}),
    ]
    assert all(change.by_up for change in changes.object_changes())


def test_a_login_that_may_not_write_finds_the_same_by_a_local_comparison(stack, cluster):
    changes = stack.diff(cluster("edited, read-only"), values={"logLevel": "debug"})
    assert listed(changes) == [
        ("pending", "change", DEPLOYMENT, NEW_LOG_LEVEL),
        ("drift", "change", DEPLOYMENT, {HISTORY: (9, 3)}),
    ]
    for change in changes.steps:
        assert all(outcome.answer.unchecked == READ_ONLY for outcome in change.outcomes)


def test_what_the_server_or_admission_adds_is_no_drift(stack, cluster):
    view = cluster("behind a webhook")
    changes = stack.diff(view)
    [release] = [change for change in changes.steps if change.is_release]
    [deployment] = [outcome for outcome in release.outcomes if outcome.wanted["kind"] == "Deployment"]
    assert "strategy" in deployment.live["spec"] and "strategy" not in deployment.wanted["spec"]
    assert [difference.new for difference in deployment.differences] == ["admitted"]
    assert listed(changes) == []
    assert drift(stack, view) == ([], [], None)


def test_a_deleted_object_is_drift_and_makes_its_step_due(stack, cluster):
    view = cluster("deleted")
    assert listed(stack.diff(view)) == [("drift", "create", OUR_CONFIG_MAP, {}), ("drift", "create", MONITORING, {})]
    assert [change.lost for change in stack.preflight(view).due_steps] == [(OUR_CONFIG_MAP,), (MONITORING,)]
    assert list(stack.preflight(view).overwrites()) == []
    assert list(map(str, drift(stack, view).deleted)) == [f"{MONITORING} is deleted", f"{OUR_CONFIG_MAP} is deleted"]


def test_a_helm_upgrade_by_hand_is_drift_and_undoing_it_is_a_harm(stack, cluster):
    view = cluster("upgraded by hand")
    assert listed(stack.diff(view)) == [
        ("drift", "change", DEPLOYMENT, {HISTORY: (7, 3)}),
        ("drift", "delete", "ServiceAccount external-secrets/extra", {}),
    ]
    other = drift(stack, view).other_revision
    assert (other.ours, other.release.revision) == (1, 2)
    [harm] = stack.preflight(view).overwrites()
    assert (harm.code, [loss.lost for loss in harm.losses]) == ("helm-upgrade", [{"history", "extra"}])


def test_a_helm_upgrade_by_hand_is_no_harm_once_the_stack_has_its_values(stack, cluster):
    changes = stack.preflight(cluster("upgraded by hand"), values={"history": 7, "extra": True})
    assert changes.due_steps and not list(changes.overwrites())


def test_a_field_added_with_kubectl_is_a_harm_only_for_a_run_that_removes_it(stack, cluster):
    view = cluster("added to")
    assert list(stack.preflight(view).overwrites()) == []
    changes = stack.preflight(view, patches=[LABEL_PATCH])
    [harm] = changes.overwrites()
    assert (harm.code, [loss.what for loss in harm.losses]) == ("overwrite", [f"{OUR_CONFIG_MAP} (data.password)"])
    assert listed(changes.with_state(stack.state)) == [
        (
            "pending",
            "change",
            OUR_CONFIG_MAP,
            {"data.password": ("[secret]", None), "metadata.labels.team": (None, "ml")},
        )
    ]
