"""Certificates that a stack takes from a file in its project."""

import ssl
import subprocess

import pytest

from airm_connect.config import schema
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import Site
from airm_connect.errors import ConfigError
from airm_connect.project import git
from airm_connect.project.init.stack import Draft
from airm_connect.validation import load
from tests.support import CERTIFICATE, PRIVATE_KEY

STACK = """\
config:
  kubernetes:context: dev
  clusterName: gpu-dev
  rabbitmqHost: amqps://broker
  rabbitmqUsername: {secure: a}
  rabbitmqPassword: {secure: b}
"""


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "Pulumi.yaml").write_text("config: {profiles: {value: {site: {proxyCa: ca.pem}}}}")
    (folder / "ca.pem").write_text(CERTIFICATE)
    return folder


def read(project, own, stack="t"):
    (project / f"Pulumi.{stack}.yaml").write_text(f"{STACK}  {own}\n")
    return load.from_files(project, stack)


def test_a_file_gives_the_same_config_as_its_content(project):
    keys = "proxyCa: X\n  chartMirrorCa: X\n  rabbitmqTls: {ca: X}\n  metrics: {ca: X, remoteWriteUrl: 'https://a'}"
    inline = read(project, keys.replace("X", repr(CERTIFICATE).replace("'", '"')))
    assert read(project, keys.replace("X", "./ca.pem")) == inline
    assert read(project, "extends: site").proxy_ca == inline.proxy_ca == CERTIFICATE


def test_every_key_for_a_ca_takes_a_file():
    keys = {path: field.annotation for path, field in schema.leaves(StackConfig) if path.endswith(("Ca", ".ca"))}
    assert set(keys.values()) == {keys["proxyCa"]}
    assert len(keys) >= 6


def test_a_bundle_as_systems_and_editors_save_it(project):
    (project / "ca.pem").write_bytes(
        f"# Főtanúsítvány\n{CERTIFICATE}\n".replace("\n", "\r\n").encode("utf-8-sig") * 400
    )
    assert read(project, "proxyCa: ca.pem").proxy_ca == CERTIFICATE * 400


def test_init_and_a_lone_component_find_the_file_in_the_project(project, monkeypatch):
    draft = Draft.of(project, ["site"])
    for key, value in {"kubernetes:context": "dev", "clusterName": "ab", "rabbitmqHost": "amqps://broker"}.items():
        draft.set(key, value)
    assert draft.validated(credentials_to_come=True).proxy_ca == CERTIFICATE
    monkeypatch.chdir(project)
    assert Site(context="dev", proxy_ca="ca.pem").proxy_ca == CERTIFICATE


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("hunter2", b"", "No such file"),
        (".", b"", "No such file"),
        ("/etc/ssl/certs/ca-certificates.crt", b"", "Copy it into the project"),
        ("~/ca.pem", b"", "Copy it into the project"),
        ("ca.pem", b"", "not PEM"),
        ("ca.pem", ssl.PEM_cert_to_DER_cert(CERTIFICATE), "openssl x509"),
        ("ca.pem", (CERTIFICATE + PRIVATE_KEY).encode(), "private key"),
        ("ca.pem", CERTIFICATE.encode() * 1000, "500,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_serve(project, name, content, cause):
    (project / "ca.pem").write_bytes(content)
    with pytest.raises(ConfigError, match=f"proxyCa: .*{cause}") as refusal:
        read(project, f"proxyCa: {name}")
    assert "hunter2" not in str(refusal.value)


def test_a_changed_file_touches_the_stacks_that_name_it(project):
    above = project.parent / "shared.pem"
    above.write_text(CERTIFICATE)
    (project / "link.pem").symlink_to("../shared.pem")
    stacks = {"above": "proxyCa: ../shared.pem", "link": "proxyCa: link.pem", "none": "", "profile": "extends: site"}
    for stack, own in stacks.items():
        read(project, own, stack)
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm base"
    subprocess.run(commit, shell=True, cwd=project.parent, check=True)

    assert git.touched(project, "HEAD", list(stacks)) == []
    above.write_text(CERTIFICATE * 2)
    assert git.touched(project, "HEAD", list(stacks)) == ["above", "link"]
    assert git.read_at(project, "HEAD", "link.pem") == CERTIFICATE.encode()
    (project / "ca.pem").unlink()
    assert git.touched(project, "HEAD", list(stacks)) == ["above", "link", "profile"]
