import pytest

processes = pytest.importorskip("airm_connect.sandbox.processes", reason="needs the sandbox extra")


def test_no_port_is_given_twice():
    assert len({processes.free_port() for _ in range(500)}) == 500
