from importlib import metadata
from pathlib import Path

import pulumi
import pytest
from pulumi.runtime import rpc

from airm_connect.changes.due import Due
from airm_connect.charts.staging import Staging
from airm_connect.config.settings import Site
from airm_connect.errors import ConnectError
from airm_connect.findings.finding import Finding
from airm_connect.kube import versions
from airm_connect.plan import installs as plan_installs
from airm_connect.preflight import assess as preflight
from airm_connect.preflight.assessment import Assessment
from components import CertManager, Cluster, ClusterAgent, ClusterConnection, GpuOperator
from tests.support import CLUSTER_ID, PASSWORD, config
from tests.unit.views import view

SITE = Site(context="dev", chart_mirror="charts")


@pytest.fixture
def connect(declare):
    return lambda **keys: declare(lambda: ClusterConnection("airm", config(chartMirror="charts", **keys)))


def upstream(declared, name):
    """The controllers and CRDs that a resource waits for."""
    kinds = ("Release ", "CrdBundle ", "Deployment airm-appwrapper")
    return {other.replace("airm-", "") for other in declared.waits_for(name) if other.startswith(kinds)}


def test_the_graph_has_the_true_edges_only(connect):
    declared = connect()
    graph = {name.split("airm-")[1]: upstream(declared, name) for name in declared.edges if name.startswith("Release")}
    agent = graph.pop("agent")
    assert graph == {
        "cert-manager": set(),
        "external-secrets": set(),
        "kueue": set(),
        "kuberay-operator": {"CrdBundle kuberay-operator"},
        "amd-gpu-operator": {"Release cert-manager", "CrdBundle amd-gpu-operator"},
        "kserve": {"Release cert-manager", "CrdBundle kserve"},
        "kaiwo": {"Release kueue", "CrdBundle kaiwo", "CrdBundle kuberay-operator", "CrdBundle appwrapper"},
        "aim-engine": {"CrdBundle aim-engine", "CrdBundle kserve", "CrdBundle gateway-api"},
    }
    assert agent >= {f"Release {name}" for name in graph} | {
        "CrdBundle gateway-api",
        "Deployment appwrapper:appwrapper-system/appwrapper-controller-manager",
    }
    assert {"DeviceConfig airm-gpu-operator", "Secret airm-rabbitmq-common-vhost-user"} <= declared.waits_for(
        "Release airm-agent"
    )
    assert {"Release airm-amd-gpu-operator", "ConfigMap airm-gpu-config"} <= declared.waits_for(
        "DeviceConfig airm-gpu-operator"
    )
    assert upstream(declared, "Deployment airm-metrics-forwarder") == set()


def test_the_order_holds_around_an_external_part(connect):
    declared = connect(components={"kaiwo": {"mode": "external"}, "gpuOperator": {"mode": "external"}})
    assert not [name for name in declared.edges if "kaiwo" in name.split()[1] or "gpu-" in name]
    assert {"Release kueue", "Release cert-manager"} <= upstream(declared, "Release airm-agent")


def test_each_release_gets_its_parts_values(connect):
    inputs = connect(httpProxy="proxy:3128").inputs
    values = {name.removeprefix("Release airm-"): each["values"] for name, each in inputs.items() if "Release" in name}
    assert len(values) == 9
    assert {"name": "HTTP_PROXY", "value": "http://proxy:3128"} in values["cert-manager"]["extraEnv"]
    assert values["amd-gpu-operator"]["global"]["proxy"]["env"]["HTTP_PROXY"] == "http://proxy:3128"
    assert values["agent"]["airm"]["agent"]["clusterName"] == "gpu-dev"


def test_the_plan_is_made_once_a_run(declare, monkeypatch):
    made = []
    monkeypatch.setattr(
        "airm_connect.plan.installs.of", lambda context, of=plan_installs.of: made.append(1) or of(context)
    )
    monkeypatch.setattr("airm_connect.kube.client.api.Api.of", lambda _: None)
    monkeypatch.setattr("airm_connect.cluster.view.read", lambda _: view())
    monkeypatch.setattr("airm_connect.changes.due.Due.of", lambda *_: Due())
    monkeypatch.setattr("airm_connect.preflight.admission.of_marks", lambda *_: [])

    def program():
        settings = config(chartMirror="charts")
        assessment = preflight.run(settings, {}, Staging(Path.cwd(), "dev", settings), previewing=False)
        ClusterConnection("airm", settings, plan=assessment)

    assert "Release airm-agent" in declare(program).inputs
    assert made == [1]


def test_components_that_share_a_cluster_wait_for_each_other(declare):
    def program():
        cluster = Cluster("own", SITE)
        CertManager("certs", cluster)
        GpuOperator("gpu", cluster, cluster_name="ab")

    declared = declare(program)
    assert "Release own-cert-manager" in declared.waits_for("Release own-amd-gpu-operator")
    assert "Vacancy own-gpuOperator" in declared.waits_for("ConfigMap own-gpu-config")


def test_a_connection_whose_preflight_stopped_raises_and_so_uninstalls_nothing(declare):
    stopped = Assessment({}, findings=[Finding("stop", "Kaiwo", "It would delete a queue.", code="queue")])
    with pytest.raises(ConnectError, match="delete a queue"):
        declare(lambda: ClusterConnection("airm", config(chartMirror="charts"), plan=stopped))


def test_no_input_names_this_machine(connect, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    assert str(tmp_path) not in str(connect().inputs)


def test_a_component_works_alone_and_takes_outputs(declare):
    def program():
        password = pulumi.Output.from_input(PASSWORD + "\n")
        ClusterAgent(
            "a",
            Cluster("own", SITE),
            cluster_name="ab",
            broker="mq:5673",
            username=CLUSTER_ID,
            password=password,
        )

    inputs = declare(program).inputs
    assert inputs["Release own-agent"]["values"]["airm"]["agent"]["rabbitmq"]["port"] == 5673
    data = inputs["Secret own-rabbitmq-common-vhost-user"]["stringData"]
    assert rpc.is_rpc_secret(data)
    assert rpc.unwrap_rpc_secret(data) == {"username": CLUSTER_ID, "password": PASSWORD}


def test_a_components_arguments_follow_the_config_rules(declare):
    with pytest.raises(ConnectError, match="cluster_name: must be 2 to 64"):
        declare(lambda: GpuOperator("gpu", Cluster("own", SITE), cluster_name="a.b"))


def test_declaring_components_out_of_order_is_an_error(declare):
    def program():
        cluster = Cluster("own", SITE)
        GpuOperator("gpu", cluster, cluster_name="ab")
        CertManager("certs", cluster)

    with pytest.raises(ConnectError, match="Declare cert-manager before AMD GPU Operator"):
        declare(program)


def test_the_bundles_take_turns_and_wait_for_no_controller(connect):
    declared = connect()
    names = ("amd-gpu-operator", "kuberay-operator", "appwrapper", "kaiwo", "gateway-api", "kserve", "aim-engine")
    ahead = [upstream(declared, f"CrdBundle airm-{name}") for name in names]
    assert ahead == [set(), *({f"CrdBundle {name}"} for name in names[:-1])]


def test_appwrapper_waits_as_long_as_its_stack_says(connect):
    requests = connect(components={"appwrapper": {"timeoutSeconds": 7}}).requests
    timeouts = requests["Deployment airm-appwrapper:appwrapper-system/appwrapper-controller-manager"].customTimeouts
    assert (timeouts.create, timeouts.update) == ("7s", "7s")


@pytest.mark.parametrize("adopt", [True, False])
def test_a_provider_that_would_refuse_existing_objects_is_told_of_an_adoption(declare, adopt):
    settings = config(chartMirror="charts", components={"agent": {"adopt": adopt}})
    inputs = declare(lambda: ClusterConnection("airm", settings)).inputs["kubernetes airm"]
    refuses = not versions.older(metadata.version("pulumi-kubernetes"), "4.29")
    assert (inputs.get("upsertExistingObjects") == "true") is (adopt and refuses)
