"""Gets the programs that the demo and the tests run, once, into a cache outside the checkout."""

import asyncio
import hashlib
import importlib.metadata
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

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
        if not path.exists():
            print(f"Building {self.name} from source, once (about {self.minutes} minutes on two cores)...")
            go = shutil.which("go") or _conda({"go-nocgo=1.26": []}) / "bin" / "go"
            flags = [
                "-trimpath",
                "-buildvcs=false",
                "-gcflags=all=-dwarf=false",
                f"-ldflags=-s {self.ldflags}",
                f"-tags={self.tags}",
            ]
            partial = path.with_suffix(".partial")
            environment = os.environ | {"CGO_ENABLED": "0", "GOGC": "400"}
            subprocess.run(
                [go, "build", *flags, "-o", partial, self.package],
                cwd=self.module,
                env=environment,
                check=True,
            )
            partial.rename(path)
        return path


PROVIDER = GoProgram("provider", 12)
_ONLY_KUBERNETES = "remove_all_sd,enable_kubernetes_sd"
PROMETHEUS = GoProgram("prometheus", 4, "github.com/prometheus/prometheus/cmd/prometheus", tags=_ONLY_KUBERNETES)
COLLECTOR = GoProgram("otelcol", 5, tags=_ONLY_KUBERNETES)
NEWEST_PULUMI = GoProgram(
    "pulumi",
    7,
    "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi",
    "-X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v3.277.0",
)
KAIWO = GoProgram("kaiwo", 7, "github.com/silogen/kaiwo/cmd/operator")


def _link(name: str, target: Path) -> None:
    BIN.mkdir(parents=True, exist_ok=True)
    if (BIN / name).resolve() != target.resolve():
        (BIN / name).unlink(missing_ok=True)
        (BIN / name).symlink_to(target)


def _conda(packages: dict[str, list[str]]) -> Path:
    prefix = CACHE / "conda" / hashlib.sha256(" ".join(packages).encode()).hexdigest()[:12]
    if not (prefix / "complete").exists():
        import rattler

        print(f"Installing from conda-forge: {', '.join(packages)}...")
        solving = rattler.solve(["conda-forge"], list(packages), virtual_packages=rattler.VirtualPackage.detect())
        asyncio.run(rattler.install(asyncio.run(solving), prefix, CACHE / "conda" / "packages", show_progress=False))
        (prefix / "complete").touch()
    for programs in packages.values():
        for program in programs:
            _link(program, prefix / "bin" / program)
    return prefix


def _debian(packages: dict[str, str]) -> None:
    """Programs that conda-forge lacks, by package. They are unpacked, not installed, so this needs no root."""
    missing = {package: program for package, program in packages.items() if not shutil.which(program)}
    if not missing:
        return
    if not shutil.which("apt-get"):
        sys.exit(f"The tests need {', '.join(missing.values())} on PATH.")
    print(f"Unpacking from Debian: {', '.join(missing)}...")
    folder = CACHE / "debian"
    (folder / "lists" / "partial").mkdir(parents=True, exist_ok=True)
    apt = [
        "apt-get",
        "-qq",
        f"-oDir::State::Lists={folder / 'lists'}",
        f"-oDir::Cache={folder}",
        "-oAPT::Sandbox::User=root",
    ]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "download", *missing], cwd=folder, check=True)
    for package, program in missing.items():
        subprocess.run(["dpkg-deb", "--extract", max(folder.glob(f"{package}_*.deb")), folder], check=True)
        _link(program, folder / "usr" / "bin" / program)


def rabbitmq() -> Path:
    """Its own prefix, since its scripts need Erlang beside them."""
    return _conda({"rabbitmq-server=4.2": []})


def _provider() -> None:
    """The publisher's build where it can be reached, unless AIRM_BUILD_TOOLS asks for our own."""
    version = importlib.metadata.version("pulumi-kubernetes")
    if (Path(os.environ["PULUMI_HOME"]) / "plugins" / f"resource-kubernetes-v{version}").is_dir():
        return
    install = [str(BIN / "pulumi"), "plugin", "install", "resource", "kubernetes", version]
    if os.environ.get("AIRM_BUILD_TOOLS") or subprocess.run(install, capture_output=True).returncode:
        _link("pulumi-resource-kubernetes", PROVIDER.build())
        subprocess.run([*install, "--file", BIN / "pulumi-resource-kubernetes"], check=True)
        (BIN / "pulumi-resource-kubernetes").unlink()  # Pulumi warns of a provider on PATH.


def get(purpose: str) -> None:
    """For `base`, what installs in seconds; for `demo` and `test`, what has to be built too."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "lock"):
        _conda(_BASE)
        if purpose != "base":
            _provider()
            rabbitmq()
            _link("prometheus", PROMETHEUS.build())
        if purpose == "test":
            _debian(
                {
                    "docker-registry": "docker-registry",
                    "tinyproxy-bin": "tinyproxy",
                    "victoria-metrics": "victoria-metrics",
                }
            )
            _link("otelcol", COLLECTOR.build())
            _link("pulumi-newest", NEWEST_PULUMI.build())
            _link("kaiwo-operator", KAIWO.build())


if __name__ == "__main__":
    get(sys.argv[1])
