"""Components in someone's own program, which has no record of a last run."""

import re

from airm_connect.parts.registry import PARTS
from airm_connect.sandbox import demo
from tests.engine.harness import helm_install, own_program
from tests.engine.upgrades import (
    listed_as_restarted,
    listed_since,
    pod_templates,
    restarted,
    undisturbed_pods,
    upgraded,
    wait_for_gpu_pods,
)
from tests.support import CLUSTER_ID, PASSWORD

PROGRAM = f"""
import pulumi
from airm_connect.config.metrics import Metrics
from airm_connect.config.models import PartSettings

CertManager("certs", cluster)
GpuOperator("gpu", cluster, cluster_name="xx")
Kaiwo("kaiwo", cluster, settings=PartSettings(**VERSIONS.get("kaiwo", {{}})))
AimEngine("aim", cluster, settings=PartSettings(**VERSIONS.get("aimEngine", {{}})))
MetricsForwarding("metrics", cluster, settings=Metrics(remote_write_url="http://metrics.example.com/api/v1/write"))
password = pulumi.Output.secret({PASSWORD!r})
broker = "amqp://mq.example.com"
ClusterAgent("agent", cluster, cluster_name="xx", broker=broker, username={CLUSTER_ID!r}, password=password)
"""


def edit(project, old, new):
    program = project.folder / "__main__.py"
    assert old in program.read_text()
    program.write_text(program.read_text().replace(old, new))


def test_a_program_of_0_3_0_keeps_what_runs_and_gains_repairs_and_checks(checkout_of, sandbox, mirror, tmp_path):
    versions = demo.chart_settings(mirror)["airm-connect:components"]
    theirs = own_program(tmp_path / "theirs", sandbox, mirror, f"VERSIONS = {versions!r}\n{PROGRAM}")
    theirs.up(env={"PYTHONPATH": str(checkout_of("0.3.0"))})
    kinds = ("deployments,deviceconfigs", "-A")
    wait_for_gpu_pods(theirs)
    releases, objects, templates = theirs.releases(), theirs.uids(*kinds), pod_templates(theirs)
    pods = undisturbed_pods(theirs)

    theirs.up()
    rows = listed_since("0.3.0")
    assert upgraded(theirs, releases) == rows.keys() & releases.keys()
    assert restarted(theirs, templates) == listed_as_restarted(rows, templates) - {"airm-metrics-forwarder"}
    assert objects.items() <= theirs.uids(*kinds).items()
    assert undisturbed_pods(theirs) == pods
    assert "Vacancy" not in theirs.export()
    assert theirs.changes() == set()

    theirs.kubectl("delete", "deployment", "cert-manager-cainjector", "-n", "cert-manager")
    theirs.kubectl("delete", "deployment", "airm-metrics-forwarder", "-n", "airm-metrics")
    assert "Missing from the cluster" in theirs.up()
    assert theirs.uids(*kinds).keys() == {*objects, ("Deployment", "airm-heartbeat-probe")}
    assert theirs.changes() == set()

    # The checks wait for the credentials, which are an output.
    edit(theirs, CLUSTER_ID, CLUSTER_ID.replace("3f", "4f"))
    assert re.search(r"accept=\['cluster-id-", theirs.up(status=None))
    assert theirs.environment("airm", "agent-agent")["RABBITMQ_USER"] == CLUSTER_ID
    assert PASSWORD not in theirs.transcript + theirs.export()


def test_a_part_is_reused_unless_it_may_be_this_stacks_own(sandbox, mirror, tmp_path):
    body = """
import pulumi
from airm_connect.config import PartSettings

certs = CertManager("certs", cluster, settings=PartSettings(mode="install"))
pulumi.export("certs", [certs.namespace, certs.version, certs.ready])
ExternalSecrets("secrets", cluster)
"""
    theirs = own_program(tmp_path / "theirs", sandbox, mirror, body)
    helm_install(theirs, mirror, PARTS["certManager"], "--set=crds.enabled=true", namespace="pki")
    assert "is there already" in theirs.pulumi("preview", status=None)
    edit(theirs, '"install"', '"auto"')
    theirs.up()
    releases = theirs.releases()
    assert theirs.outputs()["certs"] == ["pki", "v1.18.2", True]
    assert (releases.keys(), releases["cert-manager"]["revision"]) == ({"cert-manager", "external-secrets"}, "1")

    # Without its mark, the stack's own release looks like someone else's. To reuse that would be to uninstall it.
    theirs.kubectl("delete", "configmap", "airm-connect", "-n", "kube-system")
    name, value = re.search(r"(AIRM_RECLAIM)=(\S+)", theirs.up(status=None)).groups()
    assert theirs.releases() == releases
    theirs.up(env={name: value})
    assert theirs.changes() == set()
    theirs.destroy()
    assert theirs.releases().keys() == {"cert-manager"}
