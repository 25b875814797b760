"""A user's checkout and stack, driven through the real `pulumi` command."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from airm_connect import manifests
from airm_connect.manifests import merge
from tests.support import CLUSTER_ID, PASSWORD, ROOT

PROJECT_FILES = (
    "Pulumi.yaml",
    "__main__.py",
    "requirements.txt",
    "pyproject.toml",
    "airm_connect",
    "components",
)


class Project:
    def __init__(self, folder, sandbox, stack="prod"):
        from airm_connect.sandbox import demo

        self.folder, self.sandbox, self.stack = folder, sandbox, stack
        self.env = os.environ | demo.environment(sandbox) | {"PULUMI_SKIP_UPDATE_CHECK": "true"}
        self.program = "pulumi"
        self.transcript = ""
        folder.mkdir(parents=True)
        self.check_out(ROOT)
        (folder / "venv").symlink_to(sys.prefix)

    def check_out(self, source):
        for name in PROJECT_FILES:
            shutil.rmtree(self.folder / name, ignore_errors=True)
            (shutil.copytree if (source / name).is_dir() else shutil.copy)(source / name, self.folder / name)

    @property
    def stack_file(self):
        return self.folder / f"Pulumi.{self.stack}.yaml"

    def init(self, mirror):
        from airm_connect.sandbox import demo

        self.pulumi("stack", "init")
        self.pulumi("config", "set", "--secret", "rabbitmqPassword", stdin=PASSWORD)
        self.configure(
            **{"kubernetes:context": "sandbox"},
            **demo.chart_settings(mirror),
            clusterName="gpu-prod",
            rabbitmqHost="broker.example.com",
            rabbitmqUsername=CLUSTER_ID,
            metrics={"remoteWriteUrl": "http://metrics.example.com/api/v1/write"},
        )
        return self

    def configure(self, **keys):
        config = {key if ":" in key else f"airm-connect:{key}": value for key, value in keys.items()}
        self.stack_file.write_text(
            yaml.safe_dump(merge(yaml.safe_load(self.stack_file.read_text()), {"config": config}))
        )

    def run(self, *command, stdin="", status=0, env=None):
        """`status=None` stands for any failure."""
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.env | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=900,
        )
        if command[0] not in ("kubectl", "helm"):
            self.transcript += done.stdout + done.stderr
        assert done.returncode != 0 if status is None else done.returncode == status, (
            done.stdout + done.stderr
        )
        return done

    def pulumi(self, *arguments, **options):
        done = self.run(self.program, *arguments, "--stack", self.stack, "--non-interactive", **options)
        return done.stdout + done.stderr if done.returncode or "--json" not in arguments else done.stdout

    def cli(self, *arguments, **options):
        return self.run(
            str(Path(sys.prefix) / "bin" / "airm-connect"), *arguments, "--stack", self.stack, **options
        )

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

    def export(self):
        return self.run(self.program, "stack", "export", "--stack", self.stack).stdout

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options).stdout

    def get(self, *arguments):
        found = json.loads(
            self.kubectl("get", *arguments, "--output", "json", "--ignore-not-found") or "null"
        )
        return found["items"] if found and found["kind"] == "List" else found

    def apply(self, *objects, manager="kubectl", **options):
        flags = ("--server-side", "--force-conflicts", f"--field-manager={manager}")
        return self.run(
            "kubectl", "apply", *flags, "-f", "-", stdin=manifests.dump_all(objects), **options
        ).stderr

    def releases(self):
        listed = json.loads(self.run("helm", "list", "--all", "--all-namespaces", "--output", "json").stdout)
        return {release["name"]: release for release in listed}


def short(urn):
    *_, types, name = urn.split("::", 3)
    return f"{types.rpartition(':')[2]} {name}"


def eventually(condition, what="a condition"):
    from airm_connect.sandbox.processes import wait_for

    wait_for(condition, what, seconds=120)


def chart_of(mirror, part, source=None):
    """The part's default version, or the nearest that the mirror holds."""
    source = source or part.controller
    exact = mirror / source.filename(part.versions[0])
    return exact if exact.exists() else max(mirror.glob(source.filename("[v0-9]*")))


def helm_install(project, mirror, part, *flags, name=None, namespace=None, **options):
    """Install a part by hand, as AMD's guide does."""
    where = ("--namespace", namespace or part.namespace, "--create-namespace")
    return project.run(
        "helm", "install", name or part.name, chart_of(mirror, part), *where, "--wait", *flags, **options
    ).stderr
