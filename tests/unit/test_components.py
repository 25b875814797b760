from dataclasses import replace
from importlib import metadata

import pulumi
import pytest
from pulumi.runtime import rpc
from pydantic import SecretStr

from airm_connect.charts.staging import Staging
from airm_connect.cluster.credentials import digest_of
from airm_connect.config import Airm, AirmSecrets, PartSettings
from airm_connect.config.settings import Site
from airm_connect.errors import ConnectError
from airm_connect.findings.finding import Finding
from airm_connect.kube import versions
from airm_connect.parts.registry import EVERY_PART
from airm_connect.plan import installs
from airm_connect.preflight import assess as preflight
from airm_connect.preflight.assessment import Assessment
from components import (
    AimEngine,
    CertManager,
    Cluster,
    ClusterAgent,
    ClusterConnection,
    ExternalSecrets,
    FromStore,
    GpuOperator,
    Kaiwo,
    MetricsForwarding,
)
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
    assert "Webhook airm-kueue" in declared.waits_for("Release airm-kaiwo")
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


SEVEN = {
    "cert_manager": CertManager,
    "external_secrets": ExternalSecrets,
    "gpu_operator": GpuOperator,
    "kaiwo": Kaiwo,
    "aim_engine": AimEngine,
    "metrics_forwarding": MetricsForwarding,
    "cluster_agent": ClusterAgent,
}
EVERY_FEATURE = {
    "chartMirror": "charts",
    "rabbitmqUsername": None,
    "rabbitmqPassword": None,
    "secretStore": {"key": "airm", "vault": {"server": "https://vault.example.com:8443", "role": "airm"}},
    "metrics": {"store": "built-in", "builtIn": {"serviceType": "NodePort"}, "idlePreemption": True},
    "policy": {"networkPolicies": True},
    "gpu": {"tolerations": "gpu"},
    "inference": {"storageClass": "shared"},
}


def resolved(declare, program):
    """Run a program that returns outputs by name, and return their values."""
    values = {}
    declare(lambda: pulumi.Output.from_input(program()).apply(values.update))
    return values


def test_a_connection_is_the_seven_public_components(declare):
    def program():
        settings = config(chartMirror="charts", components={"externalSecrets": {"mode": "external"}})
        connection = ClusterConnection("airm", settings)
        components = {name: getattr(connection, name) for name in SEVEN}
        assert {name: type(component) for name, component in components.items()} == SEVEN
        return {name: [made.namespace, made.version, made.ready] for name, made in components.items()}

    assert resolved(declare, program) == {
        "cert_manager": ["cert-manager", "v1.18.2", True],
        "external_secrets": ["", "", False],
        "gpu_operator": ["kube-amd-gpu", "v1.4.1", True],
        "kaiwo": ["kaiwo-system", "v0.2.1", True],
        "aim_engine": ["aim-system", "0.2.5", True],
        "metrics_forwarding": ["airm-metrics", "", True],
        "cluster_agent": ["airm", "2.0.0", True],
    }


def test_the_components_hold_every_part_in_the_registrys_order_and_under_its_stored_type():
    held = [(part, component.__name__) for component in SEVEN.values() for part in component.parts]
    assert held == [(part, part.component_type) for part in EVERY_PART if part.component_type in dict(held).values()]


def test_whatever_takes_a_components_output_waits_for_all_its_resources(declare):
    def program():
        kaiwo = Kaiwo("kaiwo", Cluster("own", SITE))
        pulumi.CustomResource("test:index:Thing", "mine", {"namespace": kaiwo.namespace})

    edges = declare(program).edges["Thing mine"]
    assert {"Release own-kaiwo", "Deployment own-appwrapper:appwrapper-system/appwrapper-controller-manager"} <= edges


def test_lone_components_install_what_a_connection_does(declare):
    stack = config(**EVERY_FEATURE)

    def alone():
        cluster = Cluster("airm", Site(context="dev", chart_mirror="charts", policy=stack.policy), claim=True)
        CertManager("airm", cluster)
        ExternalSecrets("airm", cluster, secret_store=stack.secret_store)
        GpuOperator("airm", cluster, cluster_name="gpu-dev", gpus=stack.gpu)
        Kaiwo("airm", cluster, metrics=stack.metrics)
        AimEngine("airm", cluster, gpus=stack.gpu, inference=stack.inference)
        MetricsForwarding("airm", cluster, settings=stack.metrics, cluster_name="gpu-dev", agent_namespace="airm")
        store = FromStore(stack.secret_store)
        ClusterAgent("airm", cluster, cluster_name="gpu-dev", broker="amqp://broker.example.com", from_store=store)

    def installed(declared):
        # Only a connection knows ESO's version, for the annotation that restarts the agent.
        bookkeeping = ("Guard", "Seal", "ClusterConnection", "DeploymentPatch")
        return {name: inputs for name, inputs in declared.inputs.items() if not name.startswith(bookkeeping)}

    assessment = Assessment(installs.on_empty_cluster(stack).decisions)
    whole = installed(declare(lambda: ClusterConnection("airm", stack, plan=assessment)))
    assert installed(declare(alone)) == whole
    assert whole["Release airm-kaiwo"]["values"]["gpuPreemption"]["enabled"]
    assert "8443" in str(whole["NetworkPolicy airm-connect-external-secrets"])


def test_a_connection_declares_the_plan_that_preflight_checked_and_stages_no_chart_again(declare, tmp_path):
    stack = config(**EVERY_FEATURE)
    assessment = preflight.decide(stack, {}, view(), Staging(tmp_path, "dev", stack))
    from_arguments = declare(lambda: ClusterConnection("airm", stack, plan=replace(assessment, changes=None)))

    assert assessment.changes.plan.steps
    (tmp_path / "charts").unlink()
    from_preflight = declare(lambda: ClusterConnection("airm", stack, plan=assessment))
    assert (from_preflight.inputs, from_preflight.edges) == (from_arguments.inputs, from_arguments.edges)


def test_a_lone_forwarder_scrapes_the_exporters_of_the_operator_before_it(declare):
    def program():
        cluster = Cluster("own", SITE)
        GpuOperator("gpu", cluster, cluster_name="ab", settings=PartSettings(namespace="amd"))
        MetricsForwarding("metrics", cluster, settings=config().metrics)

    assert declare(program).inputs["Role own-metrics-forwarder"]["metadata"]["namespace"] == "amd"


def test_a_lone_agent_registers_its_cluster_but_cannot_deregister(declare):
    def program(**airm):
        settings = Airm(url="https://airmapi.example.com", register=True, **airm)
        secrets = AirmSecrets(airm_client_secret=SecretStr("client-secret"))
        ClusterAgent(
            "a", Cluster("own", SITE), cluster_name="ab", broker="amqp://mq", airm=settings, airm_secrets=secrets
        )

    declared = declare(program)
    assert "Registration own-registration" in declared.waits_for("Release own-agent")
    assert "Release own-agent" in declared.waits_for("Heartbeat own")
    with pytest.raises(ConnectError, match=r"airm\.deregister"):
        declare(lambda: program(deregister=True))


def test_components_that_share_a_cluster_wait_for_each_other(declare):
    def program():
        cluster = Cluster("own", SITE)
        CertManager("certs", cluster)
        GpuOperator("gpu", cluster, cluster_name="ab")

    declared = declare(program)
    assert "Release own-cert-manager" in declared.waits_for("Release own-amd-gpu-operator")
    assert "Guard own-certManager" in declared.waits_for("Release own-amd-gpu-operator")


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
    assert digest_of(CLUSTER_ID, PASSWORD) in str(inputs["DeploymentPatch own-agent-restart"])


def test_a_components_arguments_follow_the_config_rules(declare):
    with pytest.raises(ConnectError, match="cluster_name: must be 2 to 64"):
        declare(lambda: GpuOperator("gpu", Cluster("own", SITE), cluster_name="a.b"))
    with pytest.raises(ConnectError, match=r"components\.certManager\.values\.crds\.keep"):
        declare(lambda: CertManager("a", Cluster("own", SITE), settings=PartSettings(values={"crds": {"keep": False}})))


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
