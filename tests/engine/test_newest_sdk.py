"""The unit tests once more, on the newest Kubernetes SDK that the package allows."""

import os
import subprocess
import sys

import pytest

from tests import needs
from tests.support import ROOT


@pytest.mark.needs("newest-sdk")
@pytest.mark.parametrize("tests", ["tests/unit/test_components.py", pytest.param("tests/unit", marks=pytest.mark.full)])
def test_the_unit_tests_pass_on_the_newest_sdk(tests):
    sdk = needs.folder("newest-sdk")

    def python(*arguments):
        env = os.environ | {"PYTHONPATH": str(sdk)}
        done = subprocess.run([sys.executable, *arguments], cwd=ROOT, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert python("-c", "import pulumi_kubernetes; print(pulumi_kubernetes.__file__)").startswith(str(sdk))
    python("-m", "pytest", "--quiet", "-p", "no:cacheprovider", tests)
