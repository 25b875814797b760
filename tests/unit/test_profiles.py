import pytest
import yaml

from airm_connect.errors import ConfigError
from airm_connect.parts.registry import PARTS
from airm_connect.project.init.stack import Draft
from airm_connect.validation import load, rules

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
    assert written.keys() == {"airm-connect:extends", "airm-connect:defaultVersions", "airm-connect:metrics"}
    assert written["airm-connect:metrics"] == {"tenant": "own"}
    assert written["airm-connect:defaultVersions"].keys() == PARTS.keys()


def test_a_new_stack_follows_a_later_profile_and_no_newer_default(tmp_path, monkeypatch, read):
    (tmp_path / "Pulumi.yaml").write_text(PROJECT)
    monkeypatch.setattr("airm_connect.project.stacks.pulumi", lambda *_, **__: "")
    own = Draft.of(tmp_path, ["eu", "company"]).create("new", None).read_text().removeprefix("config:\n")
    kuberay, today = PARTS["kuberay"], PARTS["kuberay"].versions[0]
    monkeypatch.setitem(vars(kuberay), "versions", ("9.0.0", today))
    assert read(own).components.kuberay.version == today

    moved = read(own, PROJECT.replace("components: {", "components: {kuberay: {version: 9.0.0}, "))
    assert (moved.components.kuberay.version, moved.components.kueue.version) == ("9.0.0", "0.14.0")
    assert not version_warnings(moved)


def version_warnings(config):
    return {key: message for key, message in rules.warnings(config) if "config rm" in message}


def test_a_stack_that_overrides_its_profiles_version_is_told(read):
    pinned = "  components: {kueue: {version: 0.13.3}, kuberay: {version: 1.4.2}}\n"
    [(key, message)] = version_warnings(read(f"  extends: [company, eu]\n{pinned}")).items()
    assert key == "components.kueue.version"
    assert all(name in message for name in ("0.13.3", "0.14.0", "profile company", f"--path {key}"))
    assert not version_warnings(read(f"  extends: company\n{pinned}".replace("0.13.3", "v0.14.0")))

    held_back = PROJECT + "      held: {components: {kueue: {version: 0.13.3}}}\n"
    assert not version_warnings(read(f"  extends: [company, held]\n{pinned}", held_back))


@pytest.mark.parametrize(("versions", "key"), [("{kueu: 0.13.3}", "kueu"), ("{kueue: latest}", "kueue")])
def test_a_default_version_is_checked_like_any_other(read, versions, key):
    with pytest.raises(ConfigError, match=rf"defaultVersions\.{key}: .*Pulumi\.t\.yaml"):
        read(f"  defaultVersions: {versions}\n")
