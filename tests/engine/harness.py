"""A user's checkout and stack, driven through the real `pulumi` command."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from airm_connect.findings.finding import Finding
from airm_connect.kube import manifests, waiting
from airm_connect.kube.manifests import CRD, dig, manifest, merge, served_versions
from airm_connect.parts.registry import PARTS
from tests.support import CLUSTER_ID, PASSWORD, ROOT, whole_crds

PROJECT_FILES = (
    "Pulumi.yaml",
    "__main__.py",
    "requirements.txt",
    "pyproject.toml",
    "airm_connect",
    "components",
)


class Project:
    command = Path(sys.prefix) / "bin" / "airm-connect"

    def __init__(self, folder, sandbox, stack="prod", *, empty=False):
        from airm_connect.sandbox import demo

        self.folder, self.sandbox, self.stack = folder, sandbox, stack
        self.env = os.environ | demo.environment(sandbox) | {"PULUMI_SKIP_UPDATE_CHECK": "true"}
        self.program = "pulumi"
        self.transcript = ""
        folder.mkdir(parents=True)
        if not empty:
            self.check_out(ROOT)
            (folder / "venv").symlink_to(sys.prefix)

    def check_out(self, source):
        for name in PROJECT_FILES:
            shutil.rmtree(self.folder / name, ignore_errors=True)
            (shutil.copytree if (source / name).is_dir() else shutil.copy)(source / name, self.folder / name)

    @property
    def stack_file(self):
        return self.folder / f"Pulumi.{self.stack}.yaml"

    def init(self, mirror, *flags):
        from airm_connect.sandbox import demo

        self.pulumi("stack", "init", *flags)
        self.pulumi("config", "set", "--secret", "rabbitmqPassword", stdin=PASSWORD)
        self.configure(
            **{"kubernetes:context": "sandbox"},
            **demo.chart_settings(mirror),
            clusterName="gpu-prod",
            rabbitmqHost="amqp://broker.example.com",
            rabbitmqUsername=CLUSTER_ID,
            metrics={"remoteWriteUrl": "http://metrics.example.com/api/v1/write"},
        )
        return self

    def configure(self, **keys):
        config = {key if ":" in key else f"airm-connect:{key}": value for key, value in keys.items()}
        self.stack_file.write_text(
            yaml.safe_dump(merge(yaml.safe_load(self.stack_file.read_text()), {"config": config}))
        )

    def use_built_in_store(self, **metrics):
        """With the sandbox's proxy as this machine's way to the store."""
        self.pulumi("config", "set", "--secret", "metricsPassword", stdin="store-hunter2")
        store = {"store": "built-in", "builtIn": {"serviceType": "NodePort"}}
        self.configure(metrics=store | {"remoteWriteUrl": "", "queryUrl": self.sandbox.proxy} | metrics)

    def only(self, *keys):
        """Leave the other parts out, for tests that are about these."""
        self.configure(components={key: {"mode": "external"} for key in PARTS if key not in keys})

    def findings(self, *flags, status=0, env=None):
        """What `airm-connect preflight` finds, for `found`."""
        report = json.loads(self.cli("preflight", "--json", *flags, status=status, env=env).stdout)
        return [Finding(**finding) for finding in report["findings"]]

    def follow(self, code, *flags, lines=slice(None)):
        """Run the commands that preflight prints for its first stop of this code."""
        found = json.loads(self.cli("preflight", "--json", *flags, status=1).stdout)["findings"]
        stops = (each["change"] for each in found if (each["level"], each["code"]) == ("stop", code))
        commands = next(stops, "")
        assert commands, found
        self.run("bash", "-ec", "\n".join(commands.splitlines()[lines]), env={"PULUMI_STACK": self.stack})

    def diff(self, status=1, **options):
        """The report, with `pending` and `drift` as lines of "action object field"."""
        report = json.loads(self.cli("diff", "--json", status=status, **options).stdout)
        for cause in ("pending", "drift"):
            report[f"{cause} in full"] = report[cause]
            report[cause] = {
                f"{each['action']} {each['object']} {field['field']}".strip()
                for each in report[cause]
                for field in each["fields"] or [{"field": ""}]
            }
        return report

    def login_for(self, purpose):
        """The environment of someone who has exactly the role that `rbac` prints."""
        self.kubectl("apply", "-f", "-", stdin=self.cli("rbac", "--for", purpose).stdout)
        return self.kubeconfig_with(purpose, token=self.token_for(f"airm-connect-{purpose}"))

    def unpullable(self, image):
        self.kubectl("annotate", "nodes", "--all", "--overwrite", f"sandbox.airm-connect/unpullable={image}")

    def kubeconfig_with(self, name, *, server=None, token=None, authority=None):
        """The environment for another way to reach a cluster under the same context name."""
        config = yaml.safe_load(self.sandbox.kubeconfig.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        cluster["server"] = server or cluster["server"]
        cluster["certificate-authority"] = authority or cluster["certificate-authority"]
        user["token"] = token or user["token"]
        (self.folder / name).write_text(yaml.safe_dump(config))
        return {"KUBECONFIG": str(self.folder / name)}

    def token_for(self, role):
        self.kubectl("create", "serviceaccount", role)
        self.kubectl(
            "create", "clusterrolebinding", f"test-{role}", f"--clusterrole={role}", f"--serviceaccount=default:{role}"
        )
        return self.kubectl("create", "token", role).strip()

    def environment(self, namespace, deployment):
        """The variables of a Deployment's first container, with those from a Secret filled in."""
        variables = {}
        for entry in self.get("deployment", deployment, "-n", namespace)["spec"]["template"]["spec"]["containers"][0][
            "env"
        ]:
            variables[entry["name"]] = entry.get("value")
            if key := dig(entry, "valueFrom", "secretKeyRef"):
                variables[entry["name"]] = base64.b64decode(
                    self.get("secret", key["name"], "-n", namespace)["data"][key["key"]]
                ).decode()
        return variables

    def pod_names(self):
        """Of all but Jobs' pods, and those that are being deleted."""
        listed = (pod["metadata"] for pod in self.get("pods", "-A"))
        return {
            each["name"]
            for each in listed
            if each["ownerReferences"][0]["kind"] != "Job" and "deletionTimestamp" not in each
        }

    def uids(self, *arguments):
        return {(each["kind"], each["metadata"]["name"]): each["metadata"]["uid"] for each in self.get(*arguments)}

    def run(self, *command, stdin="", status=0, env=None):
        """`status=None` stands for any failure, and `...` for any outcome."""
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.env | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=420,
        )
        if command[0] not in ("kubectl", "helm"):
            self.transcript += done.stdout + done.stderr
        assert done.returncode != 0 if status is None else status in (..., done.returncode), done.stdout + done.stderr
        return done

    def pulumi(self, *arguments, **options):
        done = self.run(self.program, *arguments, "--stack", self.stack, "--non-interactive", **options)
        return done.stdout + done.stderr if done.returncode or "--json" not in arguments else done.stdout

    def cli(self, *arguments, **options):
        return self.run(self.command, *arguments, "--stack", self.stack, **options)

    def up(self, *flags, **options):
        return self.pulumi("up", "--yes", "--skip-preview", *flags, **options)

    def refresh(self, **options):
        return self.pulumi("refresh", "--yes", "--skip-preview", **options)

    def destroy(self, **options):
        return self.pulumi("destroy", "--yes", "--skip-preview", **options)

    def changes(self, **options):
        """What a preview would do, as "op Type name"."""
        steps = json.loads(self.pulumi("preview", "--json", **options))["steps"]
        return {f"{step['op']} {short(step['urn'])}" for step in steps if step["op"] not in ("same", "read")}

    def outputs(self):
        return json.loads(self.pulumi("stack", "output", "--json"))

    def record(self):
        """The outputs that the next run reads back, which hold no secret."""
        return json.loads(self.pulumi("stack", "output", "record", "--json", "--show-secrets"))

    def export(self):
        return self.run(self.program, "stack", "export", "--stack", self.stack).stdout

    def objects_in_state(self):
        """The inputs of the Kubernetes objects, decrypted, and so kept out of the transcript."""
        length = len(self.transcript)
        text = self.pulumi("stack", "export", "--show-secrets")
        self.transcript = self.transcript[:length]
        state = json.loads(
            text, object_hook=lambda each: json.loads(each["plaintext"]) if "plaintext" in each else each
        )
        resources = (each for each in state["deployment"]["resources"] if each["type"].startswith("kubernetes:"))
        return [each["inputs"] for each in resources if "kind" in each["inputs"]]

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options).stdout

    def get(self, *arguments):
        """A list of objects, or the one that is named: None if it does not exist."""
        named = len(arguments) > 1 and not arguments[1].startswith("-")
        found = json.loads(self.kubectl("get", *arguments, "--output=json", f"--ignore-not-found={named}") or "null")
        return found if named else found["items"]

    def apply(self, *objects, manager="kubectl", **options):
        """Ends when the kinds of any CRDs among them can be used."""
        flags = ("--server-side", "--force-conflicts", f"--field-manager={manager}")
        done = self.run("kubectl", "apply", *flags, "-f", "-", stdin=manifests.dump_all(objects), **options)
        crds = {obj["metadata"]["name"] for obj in objects if obj["kind"] == CRD and served_versions(obj)}
        if crds and not done.returncode:
            # `kubectl wait` fails on a CRD that is too new to have conditions.
            eventually(lambda: crds <= self.served(), "the CRDs to be served")
        return done.stderr

    def served(self):
        """As `plural.group`. With an API service down, kubectl lists the others and fails."""
        return set(self.kubectl("api-resources", "--output=name", status=...).split())

    def releases(self):
        listed = json.loads(self.run("helm", "list", "--all", "--all-namespaces", "--output", "json").stdout)
        return {release["name"]: release for release in listed}


def short(urn):
    *_, types, name = urn.split("::", 3)
    return f"{types.rpartition(':')[2]} {name}"


def eventually(condition, what="a condition", seconds=120, pause=0.1):
    assert waiting.until(condition, seconds, pause), f"Waited {seconds} s for {what}."


def chart_of(mirror, part, source=None):
    """The part's default version, or the nearest that the mirror holds."""
    source = source or part.controller
    exact = mirror / source.filename(part.versions[0])
    return exact if exact.exists() else max(mirror.glob(source.filename("[v0-9]*")))


def crds_of(mirror, part, group=None):
    bundle = whole_crds(chart_of(mirror, part, part.sources[0]))
    return [crd for crd in bundle if group in (None, crd["spec"]["group"])]


def own_program(folder, sandbox, mirror, body):
    """Someone's own Pulumi project, in which `cluster` is the sandbox."""
    theirs = Project(folder, sandbox, empty=True)
    (folder / "venv").symlink_to(sys.prefix)
    (folder / "Pulumi.yaml").write_text("name: theirs\nruntime: {name: python, options: {virtualenv: venv}}")
    (folder / "__main__.py").write_text(
        "from components import *\nfrom airm_connect.config.models import Site\n"
        f"cluster = Cluster('gpus', Site(context='sandbox', chart_mirror={str(mirror)!r}))\n{body}\n"
    )
    theirs.pulumi("stack", "init")
    return theirs


def helm_install(project, mirror, part, *flags, name=None, namespace=None, **options):
    """Install a part by hand, as AMD's guide does."""
    where = ("--namespace", namespace or part.namespace, "--create-namespace")
    return project.run(
        "helm", "install", name or part.name, chart_of(mirror, part), *where, "--wait", *flags, **options
    ).stderr


def workload(name, image, namespace="default", kind="Deployment"):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": image}]}}
    return manifest("apps/v1", kind, name, namespace, spec={"selector": {"matchLabels": labels}, "template": template})


def has(lines, *words):
    return any(all(word in str(line) for word in words) for line in lines)


def run_job(project, workflow, job, env, status=0):
    """A job's `run` steps, as GitHub's shell runs them. Returns what they wrote to its files."""
    files = {name: project.folder / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    for file in files.values():
        file.write_text("")
    steps = yaml.safe_load((ROOT / ".github" / "workflows" / workflow).read_text())["jobs"][job]["steps"]
    env = {
        "BASE": "HEAD",
        "STACKS": "prod",
        "KUBECONFIG": str(project.folder / "kubeconfig"),
    } | env
    script = "\n".join(f"(\n{step['run']}\n)" for step in steps if "run" in step)
    project.run("bash", "-ec", script, env=env | {name: str(file) for name, file in files.items()}, status=status)
    return "".join(file.read_text() for file in files.values())


def run_gpu_job(project, name="train", node="gpu-1"):
    """Start a pod that holds a GPU, and return kubectl's arguments for it."""
    eventually(lambda: dig(project.get("node", node), "status", "allocatable", "amd.com/gpu") == "8")
    container = {"name": "main", "image": "trainer", "resources": {"limits": {"amd.com/gpu": 1}}}
    project.apply(manifest("v1", "Pod", name, "default", spec={"nodeName": node, "containers": [container]}))
    return "pod", name, "-n", "default"


def consented(refusal):
    """The command that a refused destroy prints, made to ask nothing."""
    return re.search(r"AIRM_ACCEPT=\S+ pulumi destroy --stack \S+", refusal)[0] + " --yes --skip-preview"
