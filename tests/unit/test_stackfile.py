import json

import pytest

from airm_connect.errors import ConfigError
from airm_connect.validation import load
from tests.support import CERTIFICATE

CLEAN = """\
config:
  kubernetes:context: dev
  airm-connect:clusterName: gpu-dev
  airm-connect:rabbitmqHost: broker
  airm-connect:rabbitmqUsername:
    secure: v1:abc
  airm-connect:rabbitmqPassword:
    secure: v1:def
"""


@pytest.fixture
def read(tmp_path):
    def read(content, project="name: airm-connect\n"):
        (tmp_path / "Pulumi.yaml").write_text(project)
        (tmp_path / "Pulumi.t.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load.from_files(tmp_path, "org/airm-connect/t")

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "\n---\n" + CLEAN.replace("\n", "  \n\n") + "---\n",
        CLEAN.replace("airm-connect:", ""),
        CLEAN + "  airm-connect:httpProxy:\n  airm-connect:metrics:\n",
    ],
    ids=["crlf", "bom", "utf-16", "blanks", "no-namespace", "empty-keys"],
)
def test_a_file_as_people_save_it(read, content):
    assert read(content) == read(CLEAN)


@pytest.mark.parametrize("name", ["20260101", "no", "on", '"0123"', "'1e3'", "1-2"])
def test_a_name_that_yaml_keeps(read, name):
    assert read(CLEAN.replace("gpu-dev", name)).cluster_name == name.strip("'\"")


@pytest.mark.parametrize("name", ["0123", "089", "1e3", "1_000", "0x1F", "2026-01-01", "1" * 20])
def test_a_name_that_yaml_changes(read, name):
    with pytest.raises(ConfigError, match=r"clusterName: YAML reads line 3 of Pulumi\.t\.yaml .* in quotes"):
        read(CLEAN.replace("gpu-dev", name))


def test_a_version_that_yaml_reads_as_a_float(read):
    with pytest.raises(ConfigError, match=r"components\.kueue\.version: YAML reads line 9") as refusal:
        read(CLEAN + "  airm-connect:components: {kueue: {version: 1.10}}\n")
    assert len(refusal.value.problems) == 1


def test_the_program_checks_the_file_behind_the_value_that_pulumi_gives_it(read, tmp_path):
    with pytest.raises(ConfigError):
        read(CLEAN.replace("gpu-dev", "0123"))
    with pytest.raises(ConfigError, match="clusterName: YAML reads line 3"):
        load.from_pulumi(tmp_path, "t", {"airm-connect:clusterName": "83"}, [])


def test_the_project_gives_defaults_that_a_stack_replaces_whole(read):
    project = """\
name: airm-connect
config:
  rabbitmqPort: {type: integer, default: 5673}
  clusterName: shared
  metrics: {value: {tenant: all, namespace: shared}}
"""
    inherited = read(CLEAN, project)
    assert (inherited.cluster_name, inherited.broker.port, inherited.metrics.tenant) == (
        "gpu-dev",
        5673,
        "all",
    )
    assert read(CLEAN + "  metrics: {namespace: own}\n", project).metrics.tenant is None


def test_aliases_and_merges_work(read):
    components = "  components: {kueue: &off {mode: external}, kaiwo: {<<: *off, namespace: k}}\n"
    kaiwo = read(CLEAN + components).components.kaiwo
    assert (kaiwo.mode, kaiwo.namespace) == ("external", "k")


BOMB = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 30))
CHAIN = "  other:a0: &a0 []\n" + "".join(f"  other:a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 600))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "#" * 1_000_000, "over 1 MB"),
        (CLEAN + BOMB, "aliases that expand to over 1 MB"),
        (CLEAN + "a: &a [*a]", "an alias"),
        (CLEAN + "  a: &a [{b: c}]\n  d: {<<: *a}", "line 10 merges an alias of a list"),
        (CLEAN + "a: " + "[" * 60, "nests deeper"),
        (CLEAN + "  airm-connect:clusterName: other\n", "a second time at line 9"),
        (CLEAN + "  clusterName: other\n", "clusterName twice"),
        (CLEAN + "airm-connect:httpProxy: proxy\n", "outside `config:`"),
        (CLEAN + "components:\n  kueue: {mode: external}\n", "components is outside `config:`"),
        (CLEAN + "gpu: {testRunner: true}\n", "gpu is outside `config:`"),
        (CLEAN + "  metrics:\nstore: mimir\n", "store is outside `config:`"),
        (CLEAN.replace("config:", "Config:"), "Write it as `config:`"),
        (CLEAN.replace("  ", "\xa0\xa0"), "no-break space"),
        (CLEAN.replace("Name: ", "Name:\xa0"), "no-break space"),
        (CLEAN + "  gpu:\n    testRunner:\xa0true\n", "line 10 has a no-break space"),
        (CLEAN + "  components: {kueue: {mode:external}}\n", "line 9 has a colon with no space"),
        (CLEAN + "  policy: {labels: {team:ml}}\n", "line 9 has a colon with no space"),
        (CLEAN + CHAIN + "  gpu: *a599\n", "nests deeper than 50"),
        (CLEAN + f"  gpu: '{'[' * 600}{']' * 600}'\n", "gpu: nests deeper than 50"),
        (CLEAN + f"  gpu: '{'[' * 60000}'\n", "gpu: nests deeper than 50"),
        (CLEAN + '  x: "hunter2\n', "not valid YAML at line"),
        (CLEAN.replace("  ", "\t"), "indent with spaces"),
        ((CLEAN + "# café").encode("latin-1"), "UTF-8"),
        (CLEAN + "---\n" + CLEAN, "one YAML document"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_file_that_is_refused_whole(read, content, cause):
    with pytest.raises(ConfigError, match=cause) as refusal:
        read(content)
    assert "hunter2" not in str(refusal.value)


def test_a_helm_value_called_secure_is_no_secret(read):
    config = read(CLEAN + "  components: {kueue: {values: {metrics: {secure: false}}}}\n")
    assert config.components.kueue.values == {"metrics": {"secure": False}}


def test_an_anchor_may_stand_outside_the_config(read):
    assert read("gpu: &gpu {testRunner: true}\n" + CLEAN + "  gpu: *gpu\n").gpu.test_runner


@pytest.mark.parametrize(("key", "cause"), [("mode:external", "space after its colon"), ("adapt", "not a known key")])
def test_an_unknown_key_without_a_value_is_refused(read, key, cause):
    """As `pulumi config set` saves `{mode:external}`."""
    with pytest.raises(ConfigError, match=cause):
        read(CLEAN + f"  components:\n    kueue:\n      {key}: null\n")


def refused(read, *files):
    with pytest.raises(ConfigError) as refusal:
        read(*files)
    return dict(refusal.value.problems)


@pytest.mark.parametrize(
    ("above", "gpu"),
    [
        ("x-v: &d 6.10", "{driver: {version: *d}}"),
        ("x-v: &d {version: 6.10}", "{driver: *d}"),
        ("x-v: &d {version: 6.10}", "{driver: {<<: *d}}"),
        ("x-v: [&e 6.10, &d {version: *e}]", "{driver: {<<: [*d]}}"),
    ],
)
def test_an_alias_hides_no_value_that_yaml_changes(read, tmp_path, above, gpu):
    problems = refused(read, f"{above}\n{CLEAN}  gpu: {gpu}\n")
    assert "line 1 of Pulumi.t.yaml" in problems["gpu.driver.version"]
    with pytest.raises(ConfigError, match=r"gpu\.driver\.version: .*line 1 "):
        load.from_pulumi(tmp_path, "t", {"airm-connect:gpu": '{"driver":{"version":6.1}}'}, [])


def test_an_alias_in_a_profile_hides_none_either(read):
    project = "x-v: &d 6.10\nconfig:\n  profiles: {value: {all: {gpu: {driver: {version: *d}}}}}\n"
    problems = refused(read, CLEAN + "  extends: all\n", project)
    assert "line 1 of Pulumi.yaml" in problems["profiles.value.all.gpu.driver.version"]


def test_a_changed_value_that_the_config_does_not_use_is_no_fault(read):
    above = "x-v: &d {storageClass: 0123}\nx-day: 2026-01-01\n"
    assert read(above + CLEAN + "  inference: {<<: *d, storageClass: a}\n").inference.storage_class == "a"


@pytest.mark.parametrize(
    "typed", ["!!float 6.10", '!!int "012"', "! 6.10", "!!bool false", "!!binary aGk=", "+_1", "0_x1", ".5_0", ".inf"]
)
def test_a_tag_or_a_rare_number_is_refused(read, typed):
    problems = refused(read, CLEAN + f"  components:\n    kueue:\n      values:\n        a: {typed}\n")
    assert problems.keys() == {"components.kueue.values.a"}


@pytest.mark.parametrize("key", ["1.10", "010", "True", "~", "2026-01-01"])
def test_a_key_that_yaml_changes_is_refused(read, key):
    problems = refused(read, CLEAN + f"  components: {{kueue: {{values: {{{key}: a}}}}}}\n")
    assert problems.keys() == {f"components.kueue.values.{key}"}


def test_the_project_takes_only_text_as_a_key(read):
    assert read(CLEAN + "  components: {kueue: {values: {80: a}}}\n").components.kueue.values == {"80": "a"}
    project = "config:\n  components: {value: {kueue: {values: {80: a}}}}\n"
    assert refused(read, CLEAN, project).keys() == {"components.value.kueue.values.80"}


def test_a_stack_file_must_end_as_the_projects_does(read, tmp_path):
    read(CLEAN)
    (tmp_path / "Pulumi.t.yaml").rename(tmp_path / "Pulumi.t.yml")
    with pytest.raises(ConfigError, match=r"Pulumi\.t\.yml: .* Pulumi\.t\.yaml"):
        load.from_files(tmp_path, "t")
    (tmp_path / "Pulumi.yaml").unlink()
    (tmp_path / "Pulumi.yml").write_text("config: {rabbitmqPort: 5673}")
    assert load.from_files(tmp_path, "t").broker.port == 5673


@pytest.mark.parametrize(
    ("own", "shared", "key"),
    [
        (f"  proxyCa: {json.dumps(CERTIFICATE * 300)}\n", "", "proxyCa"),
        (f"  components: {{kueue: {{values: {{a: '{'<' * 20_000}'}}}}}}\n", "", "components.kueue.values.a"),
        ("", f"config: {{profiles: {{value: {{unused: {{noProxy: {'a' * 131_000}}}}}}}}}", "profiles.unused.noProxy"),
    ],
    ids=["ca", "escaped", "profile"],
)
def test_config_that_pulumi_cannot_pass_on_is_refused_by_its_largest_key(read, own, shared, key):
    assert "131,057" in refused(read, CLEAN + own, shared)[key]


def test_a_secret_counts_once_it_is_decrypted(tmp_path):
    values = {"kubernetes:kubeconfig": "hunter2\n" * 20_000}
    with pytest.raises(ConfigError, match=r"kubernetes:kubeconfig: .*131,057") as refusal:
        load.from_pulumi(tmp_path, "t", values, values)
    assert "hunter2" not in str(refusal.value)
