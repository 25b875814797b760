"""Runs the checks side by side, and sorts what they find into rows, each root cause once."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, get_args

from airm_connect.checks.verify import agent, control_plane, drift, exporter, gpus, parts, pods, store
from airm_connect.checks.verify.catalogue import KINDS, Observation, Status
from airm_connect.checks.verify.subject import Options, Subject, slim_pod
from airm_connect.cluster import view
from airm_connect.cluster.api import Api
from airm_connect.config.models import StackConfig
from airm_connect.errors import ConnectError

Check = Callable[[Subject], Iterable[Observation]]


def _of_parts(*keys: str, follows: tuple[str, ...] = ()) -> tuple[Check, Check]:
    return partial(parts.check, keys=keys, follows=follows), partial(drift.of_parts, keys=keys)


ROWS: dict[str, tuple[Check, ...]] = {
    "cert-manager": _of_parts("certManager"),
    "external-secrets": _of_parts("externalSecrets"),
    "gpu-operator": (*_of_parts("gpuOperator"), gpus.check),
    "kaiwo": (*_of_parts("kaiwo", "kueue", "kuberay", "appwrapper"), parts.kaiwo),
    "aim-engine": _of_parts("aimEngine", "kserve", "gatewayApi"),
    "agent": (*_of_parts("agent", follows=agent.BROKER_FAULTS), agent.login, agent.log, pods.broker),
    "exporter": (exporter.config, exporter.served, pods.smoke_test),
    "forwarding": (store.forwarder, store.samples, drift.of_metrics, pods.store),
    "store": (store.answers,),
    "airm": (control_plane.check,),
}


class Result(NamedTuple):
    code: str
    status: Status
    evidence: str
    fix: str = ""
    caused_by: str = ""
    """The root cause, as row/code, of which this is only a consequence."""


@dataclass(frozen=True)
class Row:
    name: str
    results: list[Result]

    @property
    def status(self) -> Status:
        return max((result.status for result in self.results), key=get_args(Status).index, default="skip")


def read(api: Api, config: StackConfig | None, options: Options, *, device_config_only: bool = False) -> Subject:
    return Subject(api, view.read(api), api.items("/api/v1/pods", slim=slim_pod), config, options, device_config_only)


def attempt(read: Callable[[], Subject]) -> tuple[Subject | None, list[Row]]:
    try:
        subject = read()
        return subject, run(subject)
    except ConnectError as error:
        return None, _unreadable(error)


def _unreadable(error: ConnectError) -> list[Row]:
    first, *others = ROWS
    cause = Result("cluster-unreadable", "fail", str(error), KINDS["cluster-unreadable"].fix)
    return [
        Row(first, [cause]),
        *(Row(name, [Result("skip", "skip", "", caused_by=f"{first}/{cause.code}")]) for name in others),
    ]


def run(subject: Subject) -> list[Row]:
    observed = _observe(subject)
    failing = [(row, each) for row, found in observed.items() for each in found if each.status == "fail"]

    def root(observation: Observation, seen: tuple[Observation, ...]) -> str:
        for row, other in failing:
            if other not in seen and {row, other.code, f"{row}/{other.code}"} & set(observation.follows):
                return root(other, (*seen, other)) or f"{row}/{other.code}"
        return ""

    def result(observation: Observation) -> Result:
        cause, evidence = root(observation, (observation,)), subject.redacted(observation.evidence)
        fix = KINDS[observation.code].fix if observation.code in KINDS and not cause else ""
        return Result(observation.code, "skip" if cause else observation.status, evidence, fix, cause)

    return [Row(name, _without_vacuous_passes(list(map(result, found)))) for name, found in observed.items()]


def _without_vacuous_passes(results: list[Result]) -> list[Result]:
    """A check ends with its summary whatever it found, and that would read as a denial beside a failure."""
    troubled = any(result.status == "fail" or result.caused_by for result in results)
    return [result for result in results if not (troubled and result.status == "pass")]


def _observe(subject: Subject) -> dict[str, list[Observation]]:
    deadline = time.monotonic() + subject.options.timeout
    started = [(row, *_start(check, subject)) for row, checks in ROWS.items() for check in checks]
    observed: dict[str, list[Observation]] = {row: [] for row in ROWS}
    for row, thread, found in started:
        thread.join(max(deadline - time.monotonic(), 0))
        observed[row] += found
        if thread.is_alive():
            observed[row].append(Observation("check-incomplete", f"no answer in {subject.options.timeout:.0f} s"))
    return observed


def _start(check: Check, subject: Subject) -> tuple[threading.Thread, list[Observation]]:
    found: list[Observation] = []

    def observations() -> Iterator[Observation]:
        try:
            yield from check(subject)
        except Exception as error:  # A check that breaks must not pass, or take the others with it.
            yield Observation("check-incomplete", str(error) if isinstance(error, ConnectError) else repr(error))

    # A daemon, so that one that hangs does not keep the command from ending.
    thread = threading.Thread(target=lambda: found.extend(observations()), daemon=True)
    thread.start()
    return thread, found
