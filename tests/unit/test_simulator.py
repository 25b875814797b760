from types import SimpleNamespace

import pytest

programs = pytest.importorskip("airm_connect.sandbox.simulator.programs", reason="needs the sandbox extra")


@pytest.mark.parametrize("broken", ["global: {}\nx", "", "scrape_configs: [{kubernetes_sd_configs: [{}]}, [nested]]"])
def test_a_pod_keeps_its_last_config_when_the_next_cannot_be_adapted(tmp_path, broken):
    container = {"volumeMounts": [{"name": "config", "mountPath": "/etc/config"}]}
    spec = {"containers": [container], "volumes": [{"name": "config", "configMap": {"name": "config"}}]}
    pod = {"metadata": {"uid": "uid", "namespace": "default"}, "spec": spec}
    config_map = {}
    world = SimpleNamespace(
        folder=tmp_path,
        proxy="http://127.0.0.1:1",
        all=lambda _: [pod],
        find=lambda *_: config_map,
        api=SimpleNamespace(request=lambda *_: config_map),
    )
    (tmp_path / "pods/uid").mkdir(parents=True)
    for version, text in enumerate(["global: {}", broken], 1):
        config_map.update(metadata={"resourceVersion": version}, data={"config.yaml": text})
        programs.reconcile(world)
        assert (tmp_path / "pods/uid/config/config.yaml").read_text() == "global: {}\n"
