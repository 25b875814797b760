"""Which changes to the agent's connection need consent, and what our test logins send to the broker."""

import base64
import gzip
import json
import socket
from dataclasses import replace
from pathlib import Path

import boto3
import pytest
from moto import mock_aws
from pydantic import SecretStr

from airm_connect import airm
from airm_connect.airm import records
from airm_connect.changes import rewrites
from airm_connect.charts.releases import Release
from airm_connect.charts.staging import Staging
from airm_connect.cluster.credentials import Credentials
from airm_connect.cluster.view import View
from airm_connect.findings import consent
from airm_connect.kube import manifests
from airm_connect.kube.discovery import Resource
from airm_connect.kube.manifests import manifest, merge, revealed
from airm_connect.parts import agent
from airm_connect.parts.agent import connection
from airm_connect.parts.kit.checks import Input
from airm_connect.parts.kit.context import PreflightContext, Rewrite
from airm_connect.parts.kit.install import Phase
from airm_connect.parts.kit.record import Facts, Record
from airm_connect.parts.kit.verify_context import VerifyContext, VerifyOptions
from airm_connect.plan import installs as plan_installs
from airm_connect.plan import outputs
from airm_connect.plan.graph import object_key
from airm_connect.preflight import assess as preflight
from airm_connect.preflight import checks
from airm_connect.preflight.inspection import Inspection
from airm_connect.providers.inputs import RegistrationInputs
from airm_connect.providers.registration import RegistrationProvider
from airm_connect.sandbox.airm import api
from tests import small_airm, small_broker
from tests.support import CLUSTER_ID, PASSWORD, config, found
from tests.unit.test_findings import ago, pod
from tests.unit.views import Objects, helm_record, installed, view

OTHER = "00000000-0000-4000-8000-000000000000"
NEW_PASSWORD = {"rabbitmqPassword": SecretStr("a1" * 32)}
NEW_ID = {"rabbitmqUsername": SecretStr(OTHER)}
NO_LOGIN = {"rabbitmqUsername": None, "rabbitmqPassword": None}
VAULT = {"key": "airm", "vault": {"server": "https://vault.example.com", "role": "airm"}}
UNRELATED = {"components": {"agent": {"values": {"airm": {"agent": {"resources": {"limits": {"memory": "8Gi"}}}}}}}}
HOST = "mq.example.com"
DEPLOYMENTS = Resource("apps", "v1", "deployments", "Deployment", namespaced=True)


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    small_broker.resolve_to_loopback(monkeypatch)
    monkeypatch.delenv("AIRM_TOKEN", raising=False)


@pytest.fixture
def broker():
    with small_broker.serving() as server:
        server.host = f"mq.corp.test:{server.port}"
        yield server


def settings(**keys):
    return config(**{"rabbitmqHost": f"amqp://{HOST}"} | keys)


def rendered(install):
    """Return the agent's Deployment, with the variables that its chart gives it."""
    values = install.values["airm"]["agent"]
    rabbitmq = values["rabbitmq"]
    plain = {
        "KUBE_CLUSTER_NAME": values["clusterName"],
        "RABBITMQ_HOST": rabbitmq["host"],
        "RABBITMQ_PORT": str(rabbitmq["port"]),
    }
    env = [{"name": name, "value": value} for name, value in plain.items()]
    for name, key in (("RABBITMQ_USER", "username"), ("RABBITMQ_PASSWORD", "password")):
        env.append({"name": name, "valueFrom": {"secretKeyRef": {"name": rabbitmq["userSecretName"], "key": key}}})
    containers = {"containers": [{"name": "agent", "image": "airm-agent:2.0.0", "env": env}], "initContainers": []}
    spec = {"selector": {}, "template": {"spec": containers | {"volumes": []}}}
    made = manifest("apps/v1", "Deployment", "agent-agent", "airm", spec=spec)
    for patch in install.patches:
        made = patch.applied_to(made)
    return made


def edited(deployment, **variables):
    copy = json.loads(json.dumps(deployment))
    for entry in copy["spec"]["template"]["spec"]["containers"][0]["env"]:
        if entry["name"] in variables:
            entry["value"] = variables[entry["name"]]
    return copy


class Connected:
    """A cluster and a record as an `up` with these keys leaves them, with the projects research and vision."""

    def __init__(self, **keys):
        self.keys, context = (
            keys,
            replace(
                plan_installs.on_empty_cluster(settings(**keys)),
                facts=Facts(cluster_uid="uid", default_pod_security="privileged"),
            ),
        )
        self.installs = plan_installs.of(context)
        self.install = next((install for install in self.installs if install.part is agent.PART), None)
        planned = [obj for install in self.installs for obj in install.objects]
        steps = {object_key(obj): manifests.digest(obj) for obj in planned}
        described = outputs.describe(context, self.installs)
        ours = {key: part for key, part in described["parts"].items() if key == "agent"}
        self.record = described | {"claim": "token", "steps": steps, "parts": ours}
        self.objects, self.deployments, self.projects, self.status = {}, [], ["research", "vision"], "deployed"
        if self.install:
            self.deployment = rendered(self.install)
            self.deployments = [merge(self.deployment, revealed(self.install.restarts))]
            self.secret = self.install.values["airm"]["agent"]["rabbitmq"]["userSecretName"]
            self.hold(Credentials(CLUSTER_ID, PASSWORD))

    def hold(self, credentials, name=None):
        name = name or self.secret
        self.objects[f"/api/v1/namespaces/airm/secrets/{name}"] = credentials and credentials.as_secret("airm", name)

    def edit(self, **variables):
        self.deployments = [edited(self.deployments[0], **variables)]

    @property
    def view(self):
        fields, objects = installed(**{"agent": "airm/agent"} if self.install else {}), dict(self.objects)
        if self.install and self.status:
            fields["helm"] = {"airm/agent": (release := Release("airm", "agent", 1, self.status))}
            stored = {
                "chart": {"metadata": {"version": self.install.version}},
                "config": self.install.values,
                "namespace": "airm",
                "manifest": manifests.dump_all([self.deployment]),
            }
            encoded = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(stored).encode())))
            objects[release.path] = helm_record(release) | {"data": {"release": encoded}}
        else:
            fields["helm"] = {}
        objects |= {DEPLOYMENTS.path_of(deployment): deployment for deployment in self.deployments}
        label = {"airm.silogen.ai/project-id": "1"}
        namespaces = [*view().namespaces, *({"metadata": {"name": name, "labels": label}} for name in self.projects)]
        return view(objects, deployments=self.deployments, namespaces=namespaces, served=[DEPLOYMENTS], **fields)

    def context(self, **keys):
        given = settings(**self.keys | keys)
        return inspection(given, self.record, self.view)

    def up(self, **keys):
        return checked(self.context(**keys))

    def repair(self, *edits):
        def of_kind(kind):
            return [rewrite for rewrite in edits if rewrite.after["kind"] == kind]

        return checked(PreflightContext(settings(**self.keys), {}, Facts(), self.view, rewrites=of_kind), Input.CLUSTER)

    def offline(self, **keys):
        """Return the context that an export without the cluster is given."""
        context = plan_installs.on_empty_cluster(settings(**self.keys | keys))
        installs = plan_installs.of(context)

        def by_kind(install):
            return {obj["kind"]: obj for obj in (rendered(install), *install.in_phase(Phase.CREDENTIALS))}

        before = by_kind(self.install)
        after = by_kind(next(install for install in installs if install.part is agent.PART))
        return PreflightContext(
            context.config,
            context.decisions,
            Facts(exported=True),
            View(),
            installs,
            previous=Record.model_validate(self.record),
            rewrites=lambda kind: [Rewrite(before.get(kind), after.get(kind))] if kind in before | after else [],
        )


def inspection(given, record, cluster):
    changes = preflight.decide(given, record, cluster, Staging(Path(), "prod", given)).changes
    return rewrites.in_cluster(Inspection.of(changes, previewing=False))


def checked(context, inputs=checks.EVERY_INPUT):
    rows = [row for row in agent.PART.checks.preflight if row.needs in inputs]
    results = [result for row in rows for result in row.run(context)]
    return consent.settle(results, context.config.accept, "uid", consent.in_stack("prod"))


def first_up(**keys):
    given = settings(**keys)
    return checked(inspection(given, {}, view()))


def stops(findings):
    return sorted(finding.code for finding in findings if finding.level == "stop")


@pytest.mark.parametrize(
    ("before", "change", "codes"),
    [
        ({}, {"clusterName": "gpu-new"}, ["rename"]),
        ({}, {"clusterName": "GPU-dev"}, ["rename"]),
        ({}, NEW_ID, ["cluster-id"]),
        ({}, {"rabbitmqHost": "amqp://other.example.com"}, ["broker"]),
        ({}, {"rabbitmqHost": "amqps://other.example.com"}, ["broker"]),
        ({}, {"rabbitmqPort": 5673}, ["broker"]),
        ({"rabbitmqHost": f"amqps://{HOST}"}, {"rabbitmqHost": f"amqp://{HOST}:5671"}, ["broker"]),
        ({"rabbitmqHost": f"amqps://{HOST}"}, {"rabbitmqHost": "amqps://other.example.com"}, ["broker"]),
        ({}, NEW_ID | {"clusterName": "gpu-new", "rabbitmqPort": 1}, ["broker", "cluster-id", "rename"]),
        ({"secretStore": VAULT} | NO_LOGIN, {"secretStore": None} | NEW_ID | NEW_PASSWORD, ["cluster-id"]),
        ({}, NEW_PASSWORD, []),
        ({}, {"rabbitmqHost": f"amqps://{HOST}"}, []),
        ({}, {"rabbitmqHost": f"amqp://{HOST.upper()}:5672"}, []),
        ({}, UNRELATED, []),
    ],
)
@pytest.mark.parametrize("alone", [False, True], ids=["stack", "component"])
def test_a_new_name_id_or_broker_takes_one_token_each(before, change, codes, alone):
    cluster = Connected(**before)

    def run(**keys):
        context = cluster.context(**change | keys)
        return checked(replace(context, previous=Record()) if alone else context)

    findings = run()
    assert stops(findings) == codes
    assert all(found(findings, "stop", code, "research", "vision") for code in codes)
    assert [secret for secret in (CLUSTER_ID, OTHER, PASSWORD) if secret in str(findings)] == []
    assert stops(run(accept=[finding.token for finding in findings if finding.token])) == []


def test_a_token_covers_neither_another_value_nor_a_new_project():
    cluster, change = Connected(), NEW_ID | {"clusterName": "gpu-new", "rabbitmqPort": 1}
    accept = [finding.token for finding in cluster.up(**change) if finding.token]
    other = {"rabbitmqUsername": SecretStr(OTHER.replace("4", "5")), "clusterName": "gpu-other", "rabbitmqPort": 2}
    assert stops(cluster.up(**other, accept=accept)) == ["broker", "cluster-id", "rename"]
    cluster.projects.append("speech")
    assert stops(cluster.up(**change, accept=accept)) == ["broker", "cluster-id", "rename"]


def test_helm_and_then_the_record_speak_for_a_deleted_agent():
    cluster, change = Connected(), NEW_ID | {"clusterName": "gpu-new", "rabbitmqPort": 1}
    cluster.deployments = []
    assert (stops(cluster.up()), stops(cluster.up(**change))) == ([], ["broker", "cluster-id", "rename"])
    cluster.status = None
    assert (stops(cluster.up()), stops(cluster.up(clusterName="gpu-new"))) == ([], ["rename"])


def test_a_first_install_that_never_connected_may_be_corrected():
    cluster = Connected()
    cluster.status, cluster.record = "failed", {"claim": "token"}
    cluster.objects["/api/v1/namespaces/airm/secrets"] = [helm_record(Release("airm", "agent", 1, "failed"))]
    assert stops(cluster.up(**NEW_ID, clusterName="gpu-new", rabbitmqPort=1)) == []
    cluster.objects["/api/v1/namespaces/airm/secrets"] += [helm_record(Release("airm", "agent", 0, "superseded"))]
    assert stops(cluster.up(rabbitmqPort=1)) == ["broker"]


def test_an_edit_by_hand_stops_only_the_run_that_overwrites_it():
    cluster = Connected()
    cluster.edit(KUBE_CLUSTER_NAME="by-hand", RABBITMQ_HOST="other.example.com")
    cluster.hold(Credentials(OTHER, PASSWORD))
    assert (stops(cluster.up()), len(found(cluster.up(), "warn", "agent-edited"))) == ([], 3)
    assert stops(cluster.up(**UNRELATED)) == ["broker", "rename"]
    assert stops(cluster.up(**NEW_PASSWORD)) == ["cluster-id"]


def test_repair_stops_before_it_moves_the_agent():
    cluster = Connected()
    secret = Credentials(CLUSTER_ID, PASSWORD).as_secret("airm", airm.RABBITMQ_SECRET)

    def repair():
        return cluster.repair(Rewrite(cluster.deployments[0], cluster.deployment), Rewrite({}, secret))

    cluster.hold(Credentials(f"{CLUSTER_ID}\n", "wrong"))
    assert repair() == []
    cluster.edit(KUBE_CLUSTER_NAME="by-hand", RABBITMQ_PORT="5673")
    cluster.hold(Credentials(OTHER, PASSWORD))
    assert stops(repair()) == ["broker", "cluster-id", "rename"]
    assert stops(cluster.repair(Rewrite({}, secret))) == ["cluster-id"]


def test_a_rename_that_reaches_only_the_exporter_stops_unless_the_agent_has_that_name():
    cluster, external = Connected(components={"agent": {"mode": "external"}}), Connected().deployment
    assert stops(cluster.up()) == []
    assert found(cluster.up(clusterName="gpu-new"), "stop", "rename", "gpu-dev", "gpu-new", "research")
    cluster.deployments = [edited(external, KUBE_CLUSTER_NAME="gpu-new")]
    assert stops(cluster.up(clusterName="gpu-new")) == []


@pytest.mark.parametrize(
    ("before", "change", "needed"),
    [
        ({}, {"clusterName": "gpu-new"}, True),
        ({}, {"rabbitmqHost": "amqp://other.example.com"}, True),
        ({"rabbitmqHost": f"amqps://{HOST}"}, {"rabbitmqHost": f"amqp://{HOST}"}, True),
        ({}, {"secretStore": VAULT} | NO_LOGIN, True),
        ({"secretStore": VAULT} | NO_LOGIN, {"secretStore": VAULT | {"key": "other"}}, True),
        ({"secretStore": VAULT} | NO_LOGIN, {"secretStore": merge(VAULT, {"vault": {"mount": "other"}})}, True),
        ({"secretStore": VAULT} | NO_LOGIN, {"secretStore": VAULT | {"refreshInterval": "5m"}}, False),
        ({}, {"rabbitmqHost": f"amqps://{HOST}"}, False),
        ({}, UNRELATED, False),
    ],
)
def test_which_changes_an_offline_export_cannot_weigh(before, change, needed):
    assert bool(checks.needed(agent.PART.checks.preflight, Connected(**before).offline(**change))) == needed


@pytest.mark.parametrize(("remote_id", "codes"), [(CLUSTER_ID, []), (OTHER, ["cluster-id"])])
def test_a_secret_manager_that_holds_another_id_takes_a_token(remote_id, codes):
    with mock_aws():
        content = json.dumps({"username": remote_id, "password": PASSWORD})
        boto3.client("secretsmanager", "eu-north-1").create_secret(Name="airm", SecretString=content)
        findings = Connected().up(secretStore={"key": "airm", "aws": {"region": "eu-north-1"}}, **NO_LOGIN)
    assert (stops(findings), found(findings, "warn", "cluster-id-unchecked")) == (codes, [])


def test_a_remote_id_that_cannot_be_read_is_reported_when_it_is_new():
    assert found(Connected().up(secretStore=VAULT, **NO_LOGIN), "warn", "cluster-id-unchecked")
    assert not found(Connected(secretStore=VAULT, **NO_LOGIN).up(), "warn", "cluster-id-unchecked")


@pytest.fixture
def registering():
    with small_airm.serving() as server:
        login = {"airm": server.keys | {"register": True}, "airmClientSecret": SecretStr(api.CLIENT_SECRET)}
        yield server, login | NO_LOGIN


def test_registering_takes_a_token_only_where_airm_would_issue_another_id(registering):
    server, keys = registering
    assert stops(Connected().up(**keys)) == ["cluster-id"]
    emptied = Connected(**keys)
    emptied.hold(None)
    emptied.record["airmClusterId"] = CLUSTER_ID
    assert stops(emptied.up()) == ["cluster-id"]
    small_airm.add(server, CLUSTER_ID, "gpu-dev")
    assert stops(Connected().up(**keys)) == stops(emptied.up()) == []


def test_airms_answers_show_no_cluster_id_of_a_stacks(registering):
    server, keys = registering
    asking = {"airm": server.keys, "airmClientSecret": keys["airmClientSecret"]}
    small_airm.add(server, CLUSTER_ID, "gpu-dev")
    unchanged, changed = Connected().up(**asking), Connected().up(**asking, **NEW_ID)
    assert (bool(found(unchanged, "ok", "airm-known")), stops(changed)) == (True, ["airm-name-taken", "cluster-id"])
    assert [secret for secret in (CLUSTER_ID, OTHER) if secret in str(unchanged + changed)] == []


class Writable(Objects):
    def apply(self, path, obj):
        self[path] = obj


def test_a_registration_follows_a_rotation_wherever_the_agent_has_it(registering, monkeypatch):
    server, rotated, cluster = registering[0], Credentials(CLUSTER_ID, "a1" * 32), Connected()
    small_airm.add(server, CLUSTER_ID, "gpu-dev")
    cluster.hold(rotated)
    cluster.hold(Credentials(CLUSTER_ID, PASSWORD), records.SECRET)
    objects = Writable(cluster.view.api)
    monkeypatch.setattr(RegistrationInputs, "api", lambda _: objects)
    monkeypatch.setattr("airm_connect.providers.registration.cluster_uid", lambda _: "uid")
    login = revealed(server.login.model_dump(by_alias=True))
    inputs, provider = (
        {"context": "dev", "login": login, "namespace": "airm", "clusterName": "gpu-dev"},
        RegistrationProvider(),
    )

    state = provider.create(inputs).outs
    assert (state["clusterSecret"], provider.diff("", state, inputs).changes) == (rotated.secret, False)
    assert provider.diff("", state | {"clusterSecret": PASSWORD}, inputs).changes


def test_a_refused_password_stops_only_the_run_that_brings_it(broker):
    cluster = Connected(rabbitmqHost=f"amqp://{broker.host}")
    assert found(cluster.up(**UNRELATED), "warn", "broker-password")
    assert stops(cluster.up(**UNRELATED)) == []
    assert stops(cluster.up(**NEW_PASSWORD)) == stops(first_up(**cluster.keys)) == ["broker-password"]
    assert stops(Connected().up(**cluster.keys)) == ["broker", "broker-password"]
    cluster.hold(Credentials(CLUSTER_ID, "rotated-by-hand"))
    assert stops(cluster.up(**UNRELATED)) == []


@pytest.mark.parametrize(
    ("host", "codes"),
    [
        (HOST, ["broker-scheme"]),
        ("mq.airm.svc.example.com", ["broker-scheme"]),
        ("10.0.0.7:5673", ["broker-scheme"]),
        ("fd00::7", ["broker-scheme"]),
        (f"amqp://{HOST}", []),
        (f"amqps://{HOST}", []),
        ("localhost", []),
        ("mq.airm.svc", []),
        ("airm-infra-rabbitmq-rabbitmq.airm.svc.cluster.local:5672", []),
    ],
)
def test_a_new_connection_says_whether_it_is_encrypted(host, codes):
    assert stops(first_up(rabbitmqHost=host, rabbitmqPreflight=False)) == codes
    assert first_up(rabbitmqHost=host, components={"agent": {"mode": "external"}}) == []


def test_a_connected_stack_warns_and_amqp_changes_nothing():
    cluster, chosen = Connected(rabbitmqHost=HOST), Connected(rabbitmqHost=f"amqp://{HOST}")
    for findings in (cluster.up(**UNRELATED), checked(cluster.offline(**UNRELATED), Input.CONFIG)):
        assert (stops(findings), bool(found(findings, "warn", "broker-scheme", f"amqp://{HOST}"))) == ([], True)
    assert "broker-scheme" not in {finding.code for finding in cluster.up(**chosen.keys)}
    assert (cluster.install, cluster.record) == (chosen.install, chosen.record)
    assert stops(cluster.up(rabbitmqHost="other.example.com")) == ["broker", "broker-scheme"]
    assert stops(checked(cluster.offline(rabbitmqHost="other.example.com"), Input.CONFIG)) == ["broker-scheme"]
    cluster.deployments, cluster.status = [], None
    assert (stops(cluster.up()), stops(cluster.up(rabbitmqHost="other.example.com"))) == ([], ["broker-scheme"])


def verified(cluster, given, heartbeat_age=10):
    current = cluster.view
    current.api.text = lambda *_, **__: f"{ago(heartbeat_age)} heartbeat sent successfully\n"
    pods = [merge(pod(), {"metadata": {"namespace": "airm"}})]
    return [
        finding.code for finding in connection.login(VerifyContext(current.api, current, pods, given, VerifyOptions()))
    ]


def test_no_test_login_is_sent_in_clear_unless_the_stack_says_so(broker):
    cluster = Connected(rabbitmqHost=broker.host)
    assert stops(first_up(**cluster.keys)) == ["broker-scheme"]
    assert found(cluster.up(), "skip", "skip", broker.host)
    for given in (None, settings(**cluster.keys), settings(rabbitmqHost=f"amqps://{broker.host}"), settings()):
        assert (verified(cluster, given), verified(cluster, given, heartbeat_age=301)) == (["pass"], ["skip"])
    assert (broker.heard.startswith(b"AMQP"), PASSWORD.encode() in broker.heard) == (True, False)
    assert verified(cluster, settings(rabbitmqHost=f"amqp://{broker.host}")) == ["broker-password"]
    assert PASSWORD.encode() in broker.heard


def test_a_fresh_heartbeat_confirms_a_broker_that_this_machine_cannot_reach():
    assert verified(Connected(), settings()) == ["pass"]
    assert verified(Connected(), settings(), heartbeat_age=301) == ["broker-unreachable"]


@pytest.mark.parametrize("source", ["register", "secretStore"])
def test_preflight_tries_the_broker_whatever_gives_the_credentials(broker, registering, source):
    server, keys = registering
    keys = keys if source == "register" else {"secretStore": VAULT} | NO_LOGIN
    assert found(first_up(**keys, rabbitmqHost=f"amqp://{broker.host}"), "ok", "pass", broker.host)
    with small_broker.serving(b"HTTP/1.1 400 Bad Request\r\n\r\n") as web, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for port in (web.port, closed.getsockname()[1]):
            assert stops(first_up(**keys, rabbitmqHost=f"amqp://mq.corp.test:{port}")) == ["broker-port"]
        small_airm.add(server, CLUSTER_ID, "gpu-dev")
        assert found(Connected(**keys, rabbitmqHost=f"amqp://mq.corp.test:{port}").up(), "warn", "broker-port")
    assert found(Connected(**keys, rabbitmqHost=f"amqp://{broker.host}").up(), "warn", "broker-password")


def test_a_connection_that_is_closed_without_a_word_proves_nothing():
    with small_broker.serving(b"") as silent:
        findings = first_up(rabbitmqHost=f"amqp://mq.corp.test:{silent.port}")
    assert [(finding.level, finding.code) for finding in findings] == [("warn", "broker-unreachable")]
