import pytest

from airm_connect.sandbox import standins


def pytest_addoption(parser):
    parser.addoption("--require-tools", action="store_true", help="fail, not skip, where a tool is missing")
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
