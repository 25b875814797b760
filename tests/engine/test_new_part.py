"""The example of docs/contributing/architecture.md: one module and three lines."""

import json
import re
import shutil
import sys

from airm_connect.charts import archives
from airm_connect.kube import manifests
from tests.engine.harness import workload
from tests.support import ROOT, found, one


def test_a_twelfth_part_appears_everywhere(project, mirror, tmp_path):
    parts = project.folder / "airm_connect" / "parts"
    module = re.search(r"```python\n(.*?)```", (ROOT / "docs/contributing/architecture.md").read_text(), re.S)[1]
    (parts / "beacon.py").write_text(module)
    settings = "    agent: PartSettings = DEFAULTS\n"
    for file, last_line, added in (
        (parts / "registry.py", "    appwrapper,\n", "    beacon,\n"),
        (parts / "registry.py", "    agent.PART,\n", "    beacon.PART,\n"),
        (parts.parent / "config" / "models.py", settings, settings.replace("agent", "beacon")),
    ):
        file.write_text(file.read_text().replace(last_line, last_line + added))
    project.env["PYTHONPATH"] = str(project.folder)

    deployment = manifests.merge(
        workload("beacon", "registry.example.com/beacon:1.0.0", "beacon-system"),
        {"metadata": {"annotations": {"cluster": "{{ .Values.clusterName }}"}}},
    )
    chart = archives.pack("beacon", "1.0.0", "", {"templates/it.yaml": manifests.dump(deployment).encode()})
    charts = shutil.copytree(mirror, tmp_path / "charts")
    (charts / "beacon-1.0.0.tgz").write_bytes(chart)
    project.only("certManager")
    project.configure(chartMirror=str(charts), components={"beacon": {"timeoutSeconds": 120}})

    print_page = "from airm_connect.delivery.pages import config; print(config.markdown())"
    reference = project.run(sys.executable, "-c", print_page).stdout
    assert "| `beacon` | Beacon | 1.0.0 | `beacon-system` |" in reference
    rendered = one(manifests.parse(project.cli("render").stdout), "Deployment", "beacon")
    assert rendered["metadata"]["annotations"]["cluster"] == "gpu-prod"
    project.cli("mirror", tmp_path / "carried", "--from", charts)
    assert (tmp_path / "carried" / "beacon-1.0.0.tgz").read_bytes() == chart
    assert "registry.example.com/beacon:1.0.0" in (tmp_path / "carried" / "images.txt").read_text()
    assert found(project.findings(), "ok", "install", "Beacon", "1.0.0")

    project.up()
    assert project.releases()["beacon"]["status"] == "deployed"
    rows = {row["name"]: row for row in json.loads(project.cli("verify", "--json", status=1).stdout)["rows"]}
    assert (rows["beacon"]["status"], rows["beacon"]["results"][0]["evidence"]) == ("pass", "Beacon 1.0.0")
    project.destroy()
    assert project.releases() == {}
