import jsonschema
import pytest
from pydantic import SecretStr

from airm_connect.kube import manifests
from tests.contract.upstream import assert_fits, charts, rendered
from tests.support import CERTIFICATE, install, one
from tests.unit.test_policy import POLICY

pytestmark = pytest.mark.upstream


def our_install(chart):
    """With every setting that leads to a value."""
    return install(
        chart.part.key,
        components={chart.part.key: {"version": chart.version}},
        httpProxy="proxy:3128",
        httpsProxy=SecretStr("me:pw@proxy:3128"),
        proxyCa=CERTIFICATE,
        imageMirror="images.example.com",
        imageMirrorUsername="me",
        imageMirrorPassword=SecretStr("pw"),
        gpu={"tolerations": "a"},
        policy=POLICY | {"networkPolicies": True},
    )


def unknown_keys(values, defaults, prefix=""):
    """An empty map in the defaults takes any key."""
    for key, value in values.items():
        if key not in defaults:
            yield prefix + key
        elif isinstance(value, dict) and defaults[key]:
            yield from unknown_keys(value, defaults[key], f"{prefix}{key}.")


@pytest.mark.parametrize("chart", charts())
def test_the_chart_knows_every_value_that_we_set(chart):
    values = manifests.masked(our_install(chart).fitted_to(chart.values()).values)
    assert list(unknown_keys(values, chart.values())) == []
    assert list(unknown_keys({"misspelt": 1}, chart.values())) == ["misspelt"]
    jsonschema.validate(manifests.merge(chart.values(), values), chart.values_schema())


@pytest.mark.parametrize("chart", charts("gpuOperator"))
def test_the_device_config_fits_the_real_schema(chart):
    device_config, crd = one(our_install(chart).objects, "DeviceConfig"), chart.crd("deviceconfigs.amd.com")
    assert_fits(device_config, crd)
    with pytest.raises(jsonschema.ValidationError):
        assert_fits(manifests.merge(device_config, {"spec": {"devicePlugin": {"pulse": 10}}}), crd)


@pytest.mark.parametrize("chart", charts())
@pytest.mark.needs("helm")
def test_every_object_of_a_stand_in_is_in_the_real_chart(chart, stand_ins):
    objects = rendered(stand_ins / chart.part.controller.filename(chart.version), chart.part)
    assert objects
    if chart.path.is_dir():  # The recorded lists leave RBAC out.
        objects = [obj for obj in objects if not obj["kind"].startswith(("ClusterRole", "ServiceAccount"))]
    assert {(obj["kind"], obj["metadata"]["name"]) for obj in objects} <= chart.names()


@pytest.mark.parametrize("chart", charts("certManager", "externalSecrets", "gpuOperator", "kueue", "kuberay"))
def test_every_crd_of_a_chart_is_known_by_name(chart):
    signatures = chart.part.signatures
    names = {name for kind, name in chart.names() if kind == manifests.CRD and not name.endswith("argoproj.io")}
    assert names
    assert [name for name in names if not any(each.has_crd(name) for each in signatures)] == []
