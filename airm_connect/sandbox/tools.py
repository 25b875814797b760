"""Gets the programs that the demo and the tests run, once, into a cache outside the checkout."""

import asyncio
import hashlib
import importlib.metadata
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from filelock import FileLock

from airm_connect.charts.staging import write

CACHE = Path(os.environ.get("AIRM_CACHE") or Path.home() / ".cache" / "airm-connect")
BIN = CACHE / "bin"

# conda-forge packages, and the programs that we take from them.
_BASE = {
    "etcd=3.4": ["etcd"],
    "kubernetes-server=1.34": ["kube-apiserver", "kube-controller-manager", "kube-scheduler"],
    "kubernetes-client=1.34": ["kubectl"],
    "kubernetes-helm=3.19": ["helm"],
    "pulumi-core=3.125": ["pulumi"],
    "pulumi-sdk-python=3.125": ["pulumi-language-python", "pulumi-resource-pulumi-python"],
    "actionlint=1.7": ["actionlint"],
}
# Second versions for the tests: the conda-forge package, by the name that its program gets.
_OTHER_VERSIONS = {
    "helm-newest": "kubernetes-helm=4.2",
    "python3-too-old": "python=3.10",
    "python3-oldest": "python=3.11",
    "python3-newest": "python=3.14",
}
# Programs that conda-forge lacks, and their Debian packages.
_DEBIAN = {
    "busybox": "busybox",
    "docker-registry": "docker-registry",
    "haproxy": "haproxy liblua5.3-0 libopentracing-c-wrapper0 libopentracing1",
    "microsocks": "microsocks",
    "promtool": "prometheus",
    "tinyproxy": "tinyproxy-bin",
    "victoria-metrics": "victoria-metrics",
}


@contextmanager
def step(name: str, doing: str, is_done: Callable[[], bool]) -> Iterator[TextIO | None]:
    """Yields the step's log, or None if it is done. Each has a lock of its own, so a build holds up nothing else."""
    log = CACHE / "logs" / f"{name}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(log.with_suffix(".lock")):
        if is_done():
            yield None
            return
        print(f"{doing}... ", end="", flush=True)
        started = time.monotonic()
        try:
            with log.open("w") as file:
                yield file
        except subprocess.CalledProcessError:
            sys.exit(f"failed.\n{log.read_text()[-2000:]}\nThe whole log is {log}")
        print(f"{time.monotonic() - started:.0f} s")


@dataclass(frozen=True)
class GoProgram:
    """Built from the module of the same name under go/."""

    name: str
    minutes: int
    package: str = "."
    ldflags: str = ""
    tags: str = ""

    @property
    def module(self) -> Path:
        return Path(__file__).parent / "go" / self.name

    def build(self) -> Path:
        sources = b"".join(file.read_bytes() for file in sorted(self.module.iterdir()))
        path = CACHE / "built" / f"{self.name}-{hashlib.sha256(sources).hexdigest()[:12]}"
        go = shutil.which("go") or (not path.exists() and _conda({"go-nocgo=1.26": []}) / "bin" / "go")
        doing = f"Building {self.name}, once (about {self.minutes} minutes on two cores)"
        with step(self.name, doing, path.exists) as log:
            if log:
                flags = ["-trimpath", "-buildvcs=false", "-gcflags=all=-dwarf=false", f"-ldflags=-s {self.ldflags}"]
                partial, environment = path.with_suffix(".partial"), os.environ | {"CGO_ENABLED": "0", "GOGC": "400"}
                command = [str(go), "build", *flags, f"-tags={self.tags}", "-o", str(partial), self.package]
                subprocess.run(command, cwd=self.module, env=environment, stdout=log, stderr=log, check=True)
                partial.rename(path)
        return path


PROVIDER = GoProgram("provider", 8)
_ONLY_KUBERNETES = "remove_all_sd,enable_kubernetes_sd"
_BUILT = {
    # Debian's build cannot discover pods.
    "prometheus": GoProgram("prometheus", 3, "github.com/prometheus/prometheus/cmd/prometheus", tags=_ONLY_KUBERNETES),
    "kaiwo-operator": GoProgram("kaiwo", 3, "github.com/silogen/kaiwo/cmd/operator"),
    # Kueue 0.13, which a stack installs, is not served as a Go module.
    "kueue": GoProgram("kueue", 2, "sigs.k8s.io/kueue/cmd/kueue"),
    "otelcol": GoProgram("otelcol", 5, tags=_ONLY_KUBERNETES),
    "pulumi-newest": GoProgram(
        "pulumi",
        7,
        "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi",
        "-X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v3.277.0",
    ),
    "kustomize-controller": GoProgram("flux", 3, "github.com/fluxcd/kustomize-controller"),
}


def _link(name: str, target: Path) -> None:
    BIN.mkdir(parents=True, exist_ok=True)
    if (BIN / name).resolve() != target.resolve():
        (BIN / name).unlink(missing_ok=True)
        (BIN / name).symlink_to(target)


def _conda(packages: dict[str, list[str]], suffix: str = "") -> Path:
    """Install packages from conda-forge. `suffix` is for the programs' names, where the tests need a second version."""
    prefix = CACHE / "conda" / hashlib.sha256(" ".join(packages).encode()).hexdigest()[:12]
    names = ", ".join(packages) if len(packages) == 1 else "Kubernetes, Helm and Pulumi"
    with step(prefix.name, f"Installing {names} from conda-forge", (prefix / "complete").exists) as log:
        if log:
            import rattler

            solving = rattler.solve(["conda-forge"], list(packages), virtual_packages=rattler.VirtualPackage.detect())
            asyncio.run(
                rattler.install(asyncio.run(solving), prefix, CACHE / "conda" / "packages", show_progress=False)
            )
            (prefix / "complete").touch()
        for programs in packages.values():
            for program in programs:
                _link(program + suffix, prefix / "bin" / program)
    return prefix


def _debian(programs: list[str]) -> None:
    """Unpack the programs that are not on PATH. Nothing is installed, so this needs no root."""
    missing = {_DEBIAN[program]: program for program in programs if not shutil.which(program)}
    if missing and not shutil.which("apt-get"):
        sys.exit(f"The tests need {', '.join(missing.values())} on PATH.")
    folder = CACHE / "debian"
    (folder / "lists" / "partial").mkdir(parents=True, exist_ok=True)
    apt = ["apt-get", f"-oDir::State::Lists={folder / 'lists'}", f"-oDir::Cache={folder}", "-oAPT::Sandbox::User=root"]
    with step("debian", f"Unpacking {', '.join(missing.values())} from Debian", lambda: not missing) as log:
        if log is None:
            return
        for arguments in (["update"], ["download", *" ".join(missing).split()]):
            subprocess.run([*apt, *arguments], cwd=folder, stdout=log, stderr=log, check=True)
        for names, program in missing.items():
            for package in names.split():
                subprocess.run(["dpkg-deb", "--extract", max(folder.glob(f"{package}_*.deb")), folder], check=True)
            libraries = shlex.quote(":".join(map(str, folder.glob("usr/lib/*-linux-gnu"))))
            executable = shlex.quote(str(next(folder.glob(f"**/*bin/{program}"))))
            write(
                BIN / program, f'#!/bin/sh\nLD_LIBRARY_PATH={libraries} exec {executable} "$@"\n'.encode(), mode=0o755
            )


def rabbitmq() -> Path:
    """Install RabbitMQ in a prefix of its own, since its scripts need Erlang beside them."""
    return _conda({"rabbitmq-server=4.2": []})


def _provider() -> None:
    """Install the publisher's build where it can be reached, unless AIRM_BUILD_TOOLS asks for our own."""
    version = importlib.metadata.version("pulumi-kubernetes")
    if (Path(os.environ["PULUMI_HOME"]) / "plugins" / f"resource-kubernetes-v{version}").is_dir():
        return
    install = [str(BIN / "pulumi"), "plugin", "install", "resource", "kubernetes", version]
    if os.environ.get("AIRM_BUILD_TOOLS") or subprocess.run(install, capture_output=True).returncode:
        with tempfile.TemporaryDirectory() as folder:  # It must have this name, and must not be on PATH.
            (file := Path(folder, "pulumi-resource-kubernetes")).symlink_to(PROVIDER.build())
            subprocess.run([*install, "--file", file], capture_output=True, check=True)


def get(names: Iterable[str]) -> None:
    """Get Kubernetes, Helm and Pulumi, which install in seconds, and then the named tools. Builds come last."""
    wanted = set(names).difference(*_BASE.values())
    if unknown := wanted - {"g++", "provider", "rabbitmq", *_OTHER_VERSIONS, *_DEBIAN, *_BUILT}:
        sys.exit(f"There is no tool called {', '.join(sorted(unknown))}.")
    if "prometheus" in wanted and shutil.which("apt-get"):  # The forwarder scrapes the heartbeat probe.
        wanted.add("busybox")
    _conda(_BASE)
    if "rabbitmq" in wanted:
        rabbitmq()
    if "g++" in wanted and not shutil.which("g++"):
        _conda({"gxx=14": ["g++"]})
    for name in sorted(wanted & _OTHER_VERSIONS.keys()):
        program = name.partition("-")[0]
        _conda({_OTHER_VERSIONS[name]: [program]}, name.removeprefix(program))
    if from_debian := sorted(wanted & _DEBIAN.keys()):
        _debian(from_debian)
    if "provider" in wanted:
        _provider()
    for name in sorted(wanted & _BUILT.keys()):
        _link(name, _BUILT[name].build())


if __name__ == "__main__":
    get(sys.argv[1:])
