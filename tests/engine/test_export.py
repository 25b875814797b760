"""What an export's folder holds. These need Helm, and no cluster."""

import re
import shutil
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from airm_connect.cli import app
from airm_connect.errors import ConnectError
from airm_connect.export import lock
from airm_connect.kube import manifests
from airm_connect.kube.manifests import dig
from airm_connect.parts.registry import PARTS
from tests.support import CERTIFICATE, ROOT, one

pytestmark = pytest.mark.needs("helm")
REPO = "--repo=https://git.example.com/fleet.git"
SECRET = {"secure": "never read"}


class Stack:
    def __init__(self, folder, mirror):
        from airm_connect.sandbox import demo

        self.project, self.folder = folder, folder / "out"
        self.keys = {key.partition(":")[2]: value for key, value in demo.chart_settings(mirror).items()}
        self.versions = self.keys["components"]
        self.keys |= {"clusterName": "gpu-prod", "rabbitmqHost": "amqp://broker.example.com"}
        folder.mkdir(exist_ok=True)
        shutil.copy(ROOT / "Pulumi.yaml", folder)

    def only(self, *keys):
        left_out = {key: {"mode": "external"} for key in PARTS if key not in keys}
        self.keys["components"] = manifests.merge(self.versions, left_out)
        return self

    def export(self, *flags, status=0, **keys):
        """Give the consent that an offline export asks for, unless the refusal is what is expected."""
        result = self.attempt(*flags, **keys)
        if not status and (tokens := re.search(r"airm-connect:accept: (\S+)", result.output)):
            result = self.attempt(*flags, **keys, accept=tokens[1])
        assert result.exit_code == status, result.output
        return result.output

    def attempt(self, *flags, **keys):
        config = manifests.merge(self.keys, keys) | {"kubernetes:context": "unreachable"}
        (self.project / "Pulumi.prod.yaml").write_text(yaml.safe_dump({"config": config}))
        flags = flags or ("--format=flux", REPO, "--offline")
        return CliRunner().invoke(
            app, ["export", f"--cwd={self.project}", *flags, str(self.folder)], catch_exceptions=False
        )

    def files(self):
        return {
            str(each.relative_to(self.folder)): each.read_text() for each in self.folder.rglob("*") if each.is_file()
        }

    def objects(self, folder="steps/*"):
        files = (each for each in self.folder.glob(f"{folder}/*.yaml") if each.name != "kustomization.yaml")
        return [obj for each in files for obj in manifests.parse(each.read_text())]


@pytest.fixture
def stack(tmp_path, mirror):
    return Stack(tmp_path, mirror)


def test_every_pass_applies_and_nothing_of_pulumis_or_secret_is_written(stack):
    said = stack.export(
        imageMirror="registry.internal/airm",
        imageMirrorUsername="robot",
        httpsProxy="http://proxy.example.com:3128",
        policy={"labels": {"cost-centre": "ai"}},
        gpu={"pools": {"default": {"selector": {"pool": "a"}}, "new": {"selector": {"pool": "b"}}}},
        metrics={"remoteWriteUrl": "https://metrics.example.com/api/v1/write", "username": "writer", "ca": CERTIFICATE},
        secretStore={"key": "airm", "vault": {"server": "https://vault.example.com", "role": "airm"}},
        components={"kuberay": {"patches": [{"target": {"kind": "Deployment"}, "patch": {"spec": {"replicas": 3}}}]}},
    )
    objects, text = stack.objects(), "".join(stack.files().values())
    assert [word for word in (" pulumi.com/", "[secret]", "helm.sh/hook") if word in text] == []
    assert {dig(obj, "metadata", "labels", "cost-centre") for obj in objects + stack.objects("sync")} == {"ai"}
    assert all(
        obj["metadata"].get("namespace") for obj in objects if obj["kind"] in ("Deployment", "Role", "Certificate")
    )
    assert not any(obj["metadata"].get("namespace") for obj in objects if obj["kind"].startswith("Cluster"))
    assert [obj for obj in objects if obj["kind"] == "Secret" and obj.get("data")] == []
    assert "proxy.example.com" in str(one(objects, "Deployment", "cert-manager"))
    assert "registry.internal/airm/" in str(one(objects, "Deployment", "cert-manager"))
    assert one(objects, "Deployment", "kuberay-operator")["spec"]["replicas"] == 3
    assert len([obj for obj in objects if obj["kind"] == "DeviceConfig"]) == 2
    assert one(stack.objects("steps/agent-credentials"), "ExternalSecret")
    assert "Make the Secret airm-metrics/airm-metrics-forwarder, with the keys password, ca, HTTPS_PROXY" in said
    assert "Make the Secret kube-system/kaiwo-image-mirror, with the keys .dockerconfigjson" in said
    assert "rabbitmq" not in said
    assert "Assumed: Kubernetes 1.34.0, with none of the parts" in said

    kept = {
        obj["kind"] for obj in objects if "kustomize.toolkit.fluxcd.io/prune" in obj["metadata"].get("annotations", ())
    }
    assert kept - {"ClusterRole"} == {"CustomResourceDefinition", "Namespace", "AIMClusterRuntimeConfig"}
    steps = {obj["metadata"]["name"]: obj["spec"] for obj in stack.objects("order")}
    awaited = {obj["kind"] for spec in steps.values() if spec.get("wait") for obj in stack.objects(spec["path"][6:])}
    assert awaited & {"Deployment", "ExternalSecret", "DaemonSet", "DeviceConfig"} == {"Deployment", "ExternalSecret"}
    assert {"name": "airm-kserve"} in steps["airm-kserve-resources"]["dependsOn"]
    assert "ClusterServingRuntime" in {obj["kind"] for obj in stack.objects("steps/kserve-resources")}


def test_another_machine_writes_the_same_bytes(stack, mirror, tmp_path):
    other = Stack(tmp_path / "elsewhere", shutil.copytree(mirror, tmp_path / "mirror"))
    for each in (stack, other):
        each.only("gpuOperator", "agent").export()
    assert stack.files() == other.files()


def test_a_second_export_removes_its_own_stale_files_and_no_others(stack):
    stack.only("kuberay", "appwrapper").export()
    (theirs := stack.folder / "steps" / "appwrapper" / "notes.txt").write_text("ours")
    for name, text in stack.files().items():
        (stack.folder / name).write_text("\ufeff" + text, newline="\r\n")
    assert "up to date" in stack.export("--check")

    stack.only("kuberay")
    assert "Out of date" in stack.export("--check", status=1)
    stack.export("--offline")
    assert [*stack.folder.glob("steps/appwrapper*/*")] == [theirs]
    stack.export("--check")

    (stack.folder / "steps" / "appwrapper" / "kustomization.yaml").write_text("theirs")
    with pytest.raises(ConnectError, match="that the export did not make"):
        stack.only("kuberay", "appwrapper").export("--offline")


DRIVER = {"source": "build", "version": "6.4.1", "repository": "r.example/amdgpu", "upgrade": {"automatic": True}}


@pytest.mark.parametrize(
    ("change", "names"),
    [
        ({"gpu": {"testRunner": True, "exporter": {"labels": "driver_version"}}}, None),
        ({"policy": {"labels": {"cost-centre": "ai"}}}, None),
        ({"gpu": {"driver": {"version": "6.4.2"}}}, "spec.driver.version"),
        ({"gpu": {"tolerations": []}}, "devicePluginTolerations"),
        ({"clusterName": "renamed"}, "renamed"),
        ({"components": {"gpuOperator": {"version": "v1.5.1"}}}, "v1.5.1"),
        ({"components": {"kueue": {"mode": "external"}}}, "Kueue"),
        ({"components": {"kaiwo": {"mode": "auto"}}}, "queues"),
    ],
)
def test_an_offline_export_stops_where_the_change_needs_the_cluster(stack, change, names, monkeypatch):
    monkeypatch.setenv("COLUMNS", "2000")
    stack.only("gpuOperator", "kueue", "agent").keys["gpu"] = {"driver": DRIVER, "tolerations": "gpu"}
    assert "unchecked-" in stack.export(status=1)
    assert not stack.folder.exists()
    stack.export()
    before = stack.files()
    result = stack.attempt("--offline", **change)
    assert (result.exit_code, stack.files() == before) == ((1, True) if names else (0, False))
    assert not names or names in result.output


def test_a_folder_that_is_not_this_exports_is_refused(stack):
    stack.folder.mkdir()
    stack.export("--check", status=1)
    (stack.folder / "theirs.yaml").touch()
    with pytest.raises(ConnectError, match="holds files, and no export"):
        stack.export()
    target = {"tool": "flux", "path": "out", "namespace": "flux-system", "source": "git"}
    for content, refusal in (({"stack": "other"}, "export of stack other"), ({"files": ["../Pulumi.yaml"]}, "damaged")):
        (stack.folder / lock.NAME).write_text(
            yaml.safe_dump({"format": 1, "stack": "prod", "target": target} | content)
        )
        with pytest.raises(ConnectError, match=refusal):
            stack.export()


@pytest.mark.parametrize(
    ("flags", "keys", "refusal"),
    [
        ((), {"airm": {"url": "https://airmapi.example.com", "register": True}}, "airm.register: needs Pulumi's state"),
        ((), {"httpsProxy": SECRET}, "httpsProxy: is a secret"),
        ((), {"components": {"kueue": {"adopt": True}}}, "components.kueue.adopt: needs Pulumi"),
        ((REPO, "--offline"), {}, "--format: is required"),
        (("--format=flux",), {}, "--repo: or, for Flux, --source is required"),
        (("--format=argocd", "--source=fleet"), {}, "--source: is for Flux"),
        (("--format=flux", "--repo=https://me:hunter2@git.example.com/a"), {}, "--repo: holds a login"),
        (("--format=flux", "--repo=https://git.example.com/a?token=hunter2"), {}, "--repo: holds a login or a query"),
        (("--format=flux", REPO), {}, "pass --offline"),
        (("--format=flux", REPO), {"kubernetes:kubeconfig": SECRET}, "which an export cannot read"),
    ],
)
def test_what_is_refused(stack, flags, keys, refusal, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "none")
    with pytest.raises(ConnectError, match=refusal) as raised:
        stack.export(*flags, **keys)
    assert "hunter2" not in str(raised.value)
    assert not stack.folder.exists()


def test_an_existing_source_and_a_git_hosts_short_url(stack):
    stack.only("gatewayApi").export("--format=Flux", "--source=git/fleet", "--path=./a/b/", "--offline")
    sync = stack.objects("sync") + stack.objects("order")
    assert {obj["kind"] for obj in sync} == {"Kustomization"}
    assert one(sync, "Kustomization", "airm-base")["spec"]["path"] == "./a/b/steps/base"
    assert sync[0]["spec"]["sourceRef"] == {"kind": "GitRepository", "name": "fleet", "namespace": "git"}
    stack.export("--repo=git@git.example.com:org/fleet.git", "--offline")
    assert one(stack.objects("sync"), "GitRepository")["spec"]["url"] == "ssh://git@git.example.com/org/fleet.git"


def test_argo_cd_ignores_what_controllers_fill_in_and_keeps_crds(stack):
    stack.only("kueue").export("--format=argocd", REPO, "--offline")
    ignored = one(stack.objects("sync"), "Application")["spec"]["ignoreDifferences"]
    assert {"APIService", "ValidatingWebhookConfiguration"} <= {each["kind"] for each in ignored}
    of_webhooks = next(each for each in ignored if each["kind"] == "ValidatingWebhookConfiguration")
    of_aks = '{"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}'
    assert any(path.endswith(f"select(. == {of_aks})") for path in of_webhooks["jqPathExpressions"])
    crd = one(stack.objects(), "CustomResourceDefinition", "clusterqueues.kueue.x-k8s.io")
    assert crd["metadata"]["annotations"]["argocd.argoproj.io/sync-options"] == "Prune=false,Delete=false"


def test_argo_cd_waits_for_nothing_that_may_stall_and_removes_the_agent_first(stack):
    stack.keys |= {
        "metrics": {"store": "built-in", "builtIn": {"serviceType": "LoadBalancer"}},
        "secretStore": {"key": "airm", "vault": {"server": "https://vault.example.com", "role": "airm"}},
    }
    stack.export("--format=argocd", REPO, "--argocd-project=gpus", "--offline")

    def waves(folder, *kinds):
        found = [obj for obj in stack.objects(f"steps/{folder}") if not kinds or obj["kind"] in kinds]
        return {int(obj["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"]) for obj in found}

    last = max(waves("*"))
    assert waves("agent*") == waves("airm-metrics-forwarder*") == {last}
    for kind in ("DaemonSet", "StatefulSet", "APIService", "ClusterServingRuntime"):
        assert waves("*", kind) == {last}
    assert max(waves("amd-gpu-operator")) < min(waves("*", "DeviceConfig")) <= max(waves("*", "DeviceConfig")) < last
    assert waves("base") == {0}
    assert one(stack.objects(), "ExternalSecret")["spec"]["data"][0]["remoteRef"]["decodingStrategy"] == "None"

    application = one(stack.objects("sync"), "Application")
    policy = application["spec"]["syncPolicy"]
    assert (policy["retry"]["limit"], policy["retry"]["refresh"]) == (-1, True)
    assert "ApplyOutOfSyncOnly=true" in policy["syncOptions"]
    assert application["metadata"]["annotations"]["argocd.argoproj.io/compare-options"] == "ServerSideDiff=false"

    readme = stack.files()["README.md"]
    assert re.search(r'(?s)"operation": null.*delete deployment agent.*delete applications', readme)
    project = yaml.safe_load(re.search(r"(?s)project `gpus`.*?```yaml(.*?)```", readme)[1])["spec"]
    assert {"", "airm", "kube-system"} <= {destination["namespace"] for destination in project["destinations"]}
    assert {"group": "", "kind": "Namespace"} in project["clusterResourceWhitelist"]


@pytest.mark.slow
def test_an_argo_cd_export_of_0_3_0_keeps_its_objects_and_its_pods(stack, checkout_of):
    stack.only("certManager", "gpuOperator", "agent").attempt("--check")  # That only writes the stack's file.
    old_export = ["export", f"--cwd={stack.project}", "--format=argocd", REPO, "--offline", stack.folder]
    main = "from airm_connect.cli import main; main()"
    subprocess.run([sys.executable, "-c", main, *old_export], cwd=checkout_of("0.3.0"), check=True)

    def state():
        application = one(stack.objects("sync"), "Application")
        pods = {manifests.label_of(obj): dig(obj, "spec", "template") for obj in stack.objects()}
        restartable = {name: pod for name, pod in pods.items() if re.match("DaemonSet|Deployment airm/agent", name)}
        return set(pods), restartable, application["metadata"]["name"], application["spec"]["source"]

    objects, *before = state()
    assert "limit: 10" in stack.files()["sync/application-argocd-airm-connect.yaml"]
    stack.export("--offline")
    assert "limit: -1" in stack.files()["sync/application-argocd-airm-connect.yaml"]
    new_objects, *after = state()
    assert (objects - new_objects, after) == (set(), before)


@pytest.mark.parametrize(
    "command", [["render"], ["rbac", "--for=up"], ["mirror"], ["export", "--format=flux", REPO, "--offline"]]
)
def test_a_problem_that_only_the_chart_reveals_names_its_profile(stack, command):
    stray = {"target": {"kind": "Deployment", "name": "no-such"}, "patch": {"spec": {"replicas": 2}}}
    project = yaml.safe_load((stack.project / "Pulumi.yaml").read_text())
    project["config"]["profiles"] = {"value": {"eu": {"components": {"kueue": {"patches": [stray]}}}}}
    (stack.project / "Pulumi.yaml").write_text(yaml.safe_dump(project))
    own = {"kubernetes:context": "none", "extends": "eu", "rabbitmqUsername": SECRET, "rabbitmqPassword": SECRET}
    (stack.project / "Pulumi.prod.yaml").write_text(yaml.safe_dump({"config": stack.keys | own}))
    more = {"export": [str(stack.folder)], "mirror": [str(stack.folder), f"--from={stack.keys['chartMirror']}"]}
    arguments = [*command, f"--cwd={stack.project}", *more.get(command[0], [])]
    with pytest.raises(ConnectError, match=r"kueue.patches.0.target: matches none.*\(set in Pulumi.yaml, profile eu\)"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)
