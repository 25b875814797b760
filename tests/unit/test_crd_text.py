import pytest

from airm_connect.charts.overlay import KEEP, Overlay
from airm_connect.kube import crd_text, manifests
from airm_connect.kube.patches import Patch

HEAD = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n"
NAME = "metadata:\n  name: a.example.com\n"
SPEC = "spec:\n  group: example.com\n# Note.\n  text: |\n    kind: Pod\n\n    ---\n    spec:\n  scope: Cluster\n"
OTHER = "kind: ConfigMap\nmetadata: {name: b}\nspec:\n  a: 1\n"


@pytest.mark.parametrize(
    "text",
    [
        HEAD + NAME + SPEC,
        SPEC + HEAD + NAME,
        f"---\n{HEAD}{SPEC}{NAME}status: {{}}\n---\n---\n{OTHER}---\n",
        f"{OTHER}--- # The CRD.\n{HEAD}{NAME}{SPEC}",
        f"{HEAD}{NAME}{SPEC}---\n{OTHER}".replace("\n", "\r\n"),
        (HEAD + NAME + SPEC).removesuffix("\n"),
        HEAD + NAME + "spec: {group: example.com}\n",
    ],
)
def test_nothing_is_lost_by_leaving_a_spec_as_text(text):
    objects = crd_text.parse(text)
    assert list(map(crd_text.opened, objects)) == manifests.parse(crd_text.dump_all(objects)) == manifests.parse(text)


@pytest.mark.parametrize(("kind", "scope"), [("CustomResourceDefinition", "Namespaced"), ("Deployment", "Cluster")])
def test_only_a_patch_of_the_crd_has_its_spec_written_again(kind, scope):
    overlay = Overlay(patches=[Patch("key", kind, None, {"spec": {"scope": "Namespaced"}})])
    written = crd_text.dump_all(overlay.apply(crd_text.parse("---\n---\n" + HEAD + NAME + SPEC)))
    [crd] = manifests.parse(written)
    assert (crd["spec"]["scope"], crd["metadata"]["annotations"], SPEC in written) == (scope, KEEP, scope == "Cluster")
