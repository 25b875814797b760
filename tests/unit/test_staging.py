import json
from dataclasses import fields, replace

import pytest

from airm_connect.charts import stored
from airm_connect.charts.images import Mirror
from airm_connect.charts.staging import Staging
from airm_connect.errors import ConfigError
from airm_connect.kube.patches import Patch
from airm_connect.kube.policy import Rules
from airm_connect.parts.kueue import PART as KUEUE
from tests.support import config


def mirror(folder, content, version="0.13.3"):
    folder.mkdir()
    (folder / f"kueue-{version}.tgz").write_text(content)
    return config(chartMirror=folder.name)


def test_another_mirror_changes_the_content_but_not_the_path(tmp_path):
    first = Staging(tmp_path, "prod", mirror(tmp_path / "a", "first")).stage(KUEUE.controller, "0.13.3")
    second = Staging(tmp_path, "prod", mirror(tmp_path / "b", "second")).stage(KUEUE.controller, "0.13.3")
    assert str(first) == str(second) == ".airm/stacks/prod/kueue-0.13.3.tgz"
    assert (tmp_path / second).read_text() == "second"


def test_a_published_chart_is_downloaded_once_and_never_taken_from_a_mirrors_copy(tmp_path, monkeypatch):
    downloads = []
    monkeypatch.setattr("airm_connect.charts.origins._download", lambda *what: downloads.append(what) or b"real")
    Staging(tmp_path, "prod", mirror(tmp_path / "a", "stand-in")).stage(KUEUE.controller, "0.13.3")
    for stack in ("prod", "other"):
        assert (tmp_path / Staging(tmp_path, stack, config()).stage(KUEUE.controller, "0.13.3")).read_text() == "real"
    assert len(downloads) == 1


def test_a_missing_file_names_the_versions_that_the_mirror_holds(tmp_path):
    with pytest.raises(ConfigError, match=r"has no kueue-0\.13\.3\.tgz.*kueue-0\.12\.0\.tgz"):
        Staging(tmp_path, "prod", mirror(tmp_path / "a", "", "0.12.0")).stage(KUEUE.controller, "0.13.3")


def test_the_post_renderer_reads_back_all_that_it_is_given():
    def through_a_file(data):
        return json.loads(json.dumps(data))

    rules = Rules(**{field.name: [field.name] for field in fields(Rules)})
    patch, image_mirror = (cls(**{field.name: field.name for field in fields(cls)}) for cls in (Patch, Mirror))
    patch = replace(patch, optional=False)  # Only preflight asks whether a patch has a target.
    assert stored.read_rules(through_a_file(stored.rules_object(rules))) == rules
    assert stored.read_patch(through_a_file(stored.patch_row(patch))) == patch
    assert stored.read_mirror(stored.mirror_arguments(image_mirror)) == image_mirror
