from socketserver import BaseServer

import pytest

from airm_connect.sandbox import standins

pytest_plugins = ["tests.needs"]


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail every test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory):
    return standins.build(tmp_path_factory.mktemp("stand-ins"))


@pytest.fixture(scope="session", autouse=True)
def servers_stop_at_once():
    """By default, a server's `shutdown` waits up to half a second for the next poll."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BaseServer.serve_forever, "__defaults__", (0.02,))
        yield
