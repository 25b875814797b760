import pytest
import yaml

from airm_connect.config import load
from airm_connect.errors import ConfigError
from airm_connect.parts.registry import PARTS
from airm_connect.project.init.stack import Draft

PROJECT = """\
name: airm-connect
config:
  rabbitmqHost: broker
  inference: {value: {storageClass: nfs}}
  metrics: {value: {tenant: project}}
  profiles:
    value:
      company:
        httpsProxy: proxy:3128
        metrics: {store: mimir, remoteWriteUrl: "https://mimir", send: airm}
        components: {kueue: {version: 0.14.0, timeoutSeconds: 60}}
        gpu: {tolerations: [a, b]}
      eu:
        airm-connect:metrics: {remoteWriteUrl: "https://eu"}
        gpu: {tolerations: [c]}
"""
STACK = """\
config:
  kubernetes:context: dev
  clusterName: gpu-dev
  rabbitmqUsername: {secure: a}
  rabbitmqPassword: {secure: b}
"""


@pytest.fixture
def read(tmp_path):
    def read(own, project=PROJECT):
        (tmp_path / "Pulumi.yaml").write_text(project)
        (tmp_path / "Pulumi.t.yaml").write_text(STACK + own)
        return load.from_files(tmp_path, "t")

    return read


@pytest.mark.parametrize("extends", ["[company, eu]", "company, eu", "' Company EU '"])
def test_profiles_merge_deeply_in_order_under_the_stack(read, extends):
    config = read(f"  extends: {extends}\n  metrics: {{send: all}}\n")
    metrics = config.metrics
    assert (metrics.store, metrics.remote_write_url, metrics.send) == ("mimir", "https://eu", "all")
    assert [each.key for each in config.gpu.tolerations] == ["c"]
    assert read("  extends: [eu, company]\n").metrics.remote_write_url == "https://mimir"


def test_a_profile_replaces_the_projects_key_whole_as_a_stack_does(read):
    assert read("").metrics.tenant == "project"
    config = read("  extends: company\n")
    assert (config.metrics.tenant, config.inference.storage_class) == (None, "nfs")


def test_an_empty_key_takes_a_value_away_but_no_map(read):
    config = read("  extends: company\n  httpsProxy:\n  metrics:\n")
    assert (config.https_proxy, config.metrics.store) == (None, "mimir")


@pytest.mark.parametrize(
    ("old", "new", "own", "message"),
    [
        ("send: airm", "send: some", "", r"metrics.send: .*\(set in Pulumi.yaml, profile company\)"),
        ("send: airm", "send: some", "  metrics: {send: none}", r"metrics.send: .*\(set in Pulumi.t.yaml\)"),
        ("send: airm", "send: some", "  metrics: {}", r"metrics.send: .*\(set in Pulumi.yaml, profile company\)"),
        ("send: airm", "send: some", "  metrics:", r"metrics.send: .*\(set in Pulumi.yaml, profile company\)"),
        ("[c]", "[c], colour: red", "", r"gpu.colour: is not a known key.*profile eu\)"),
        ("Class: nfs", "Class: N_S", "", r"inference.storageClass: .*\(set in Pulumi.yaml\)"),
        ("      eu:", "      us:", "", "extends: names eu, which is no profile.*company, us"),
        ("httpsProxy: proxy:3128", "extends: eu", "", "profiles.company.extends: cannot be in a profile"),
        ("proxy:3128", "{secure: abc}", "", "Pulumi.yaml: has a secret in profiles"),
        ("proxy:3128", "me:pw@proxy:3128", "", "httpsProxy: holds a credential in plain text"),
        ("    value:\n", "", "", "takes only under `value:`"),
        ("", "", "  profiles: {}", "Move them to Pulumi.yaml"),
    ],
)
def test_an_error_names_its_file(read, old, new, own, message):
    with pytest.raises(ConfigError, match=message):
        read(f"  extends: [company, eu]\n{own}\n", PROJECT.replace(old, new))


def test_init_copies_nothing_that_a_profile_gives(tmp_path, monkeypatch):
    (tmp_path / "Pulumi.yaml").write_text(PROJECT)
    monkeypatch.setattr("airm_connect.project.stacks.pulumi", lambda *_, **__: "")
    draft = Draft.of(tmp_path, ["company"])
    draft.set("metrics.tenant", "own")
    draft.set("metrics.store", "mimir")
    written = yaml.safe_load(draft.create("t", None).read_text())["config"]
    assert written.keys() == {"airm-connect:extends", "airm-connect:components", "airm-connect:metrics"}
    assert written["airm-connect:metrics"] == {"tenant": "own"}
    assert written["airm-connect:components"].keys() == PARTS.keys() - {"kueue"}
