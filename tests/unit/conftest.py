import asyncio
from dataclasses import dataclass, field

import pulumi
import pytest
from pulumi.runtime import mocks, rpc


@dataclass
class Declared:
    """The resources of a program under Pulumi's mocks, by "Type name"."""

    inputs: dict = field(default_factory=dict)
    edges: dict = field(default_factory=dict)
    requests: dict = field(default_factory=dict)

    def waits_for(self, name):
        """A bundle waits for the one before it only to take turns, so that edge is not followed."""
        direct = self.edges[name]
        return direct.union(*(self.waits_for(each) for each in direct if not each.startswith("CrdBundle ")))


class _Echo(mocks.Mocks):
    def new_resource(self, args):
        return args.name, args.inputs | {"token": "token", "clusterUid": "uid", "result": "generated"}

    def call(self, args):
        return {}


def _short(urn):
    *_, types, name = urn.split("::")
    return f"{types.rpartition(':')[2]} {name}"


@pytest.fixture
def declare(tmp_path, monkeypatch, stand_ins):
    """Runs a function as a Pulumi program, with no Helm and with the stand-in charts as ./charts."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "charts").symlink_to(stand_ins)
    monkeypatch.setattr("airm_connect.charts.helm.require", lambda: None)
    monkeypatch.setattr("airm_connect.plan.chart_problems.of_install", lambda *_: ())
    monkeypatch.setattr("airm_connect.plan.privileges.granted", lambda install, *_: install)

    def declare(program):
        declared = Declared()

        class Monitor(mocks.MockMonitor):
            def RegisterResource(self, request):
                name = _short(f"{request.type}::{request.name}")
                assert name not in declared.edges
                declared.edges[name] = set(map(_short, request.dependencies))
                declared.inputs[name] = rpc.deserialize_properties(request.object)
                declared.requests[name] = request
                return super().RegisterResource(request)

        asyncio.set_event_loop(asyncio.new_event_loop())
        pulumi.runtime.settings.set_root_resource(None)
        mocks.set_mocks(_Echo(), "airm-connect", "dev", monitor=Monitor(_Echo()), organization="organization")
        pulumi.runtime.test(lambda: program() and None)()
        return declared

    return declare
