from pkgutil import resolve_name

import pytest

import components
from airm_connect.moved import MOVED


@pytest.mark.parametrize("module", MOVED)
def test_an_old_path_leads_to_the_very_same_objects(module):
    found = {name: resolve_name(f"airm_connect.{module}:{name}") for name in MOVED[module]}
    assert found == {name: resolve_name(f"airm_connect.{now}") for name, now in MOVED[module].items()}


def test_the_components_have_one_name_in_a_wheel_and_a_clone():
    from airm_connect.components import Cluster

    assert Cluster is components.Cluster


def test_what_was_never_offered_is_not_there():
    with pytest.raises(ModuleNotFoundError):
        resolve_name("airm_connect.checks.health:webhooks")
