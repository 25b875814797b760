"""Records a real API server's answers, and replays them to code that has no cluster.

A recording has one line for each request and answer, with the names of the cluster's states in which it was given.
"""

import base64
import gzip
import json
from collections import defaultdict
from urllib.parse import unquote

from airm_connect.kube.client.api import Api, ApiError
from airm_connect.kube.manifests import digest

_SAME_IN_EVERY_RUN = {
    "uid": "uid",
    "resourceVersion": "1",
    "creationTimestamp": "2026-01-01T00:00:00Z",
    "time": "2026-01-01T00:00:00Z",
    "modifiedAt": "0",
}
_HELM_RECORD = "helm.sh/release.v1"


class Recorder(Api):
    """Passes each request on. Of a list or of discovery, it records only the items for which `wanted` is true."""

    def __init__(self, context, kubeconfig, wanted):
        super().__init__(context, kubeconfig)
        self.answers, self._wanted = {}, wanted

    def _once(self, method, target, body, *others):
        request = _spelt(method, target, body)
        try:
            answer = super()._once(method, target, body, *others)
        except ApiError as error:
            self.answers[request] = {"kind": "Status", "code": error.status, "message": error.reason}
            raise
        self.answers[request] = _stable(self._shortened(answer))
        return answer

    def _shortened(self, answer):
        if "items" in answer:
            return answer | {"items": list(filter(self._wanted, answer["items"] or ()))}
        if "gitVersion" in answer:
            return {"gitVersion": answer["gitVersion"]}
        if answer.get("type") == _HELM_RECORD:
            release = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(answer["data"]["release"]))))
            return answer | {"data": release | {"info": {}, "chart": {"metadata": release["chart"]["metadata"]}}}
        return answer


class Replayer(Api):
    """Gives the answers of one state, and fails on any request that was not recorded in that state."""

    def __init__(self, answers):
        self.context, self._seconds, self._answers = "recorded", 1, answers

    def _once(self, method, target, body, *_):
        request = _spelt(method, target, body)
        assert request in self._answers, f"Not recorded: {request}. See tests/engine/test_recording.py."
        answer = json.loads(json.dumps(self._answers[request]))
        if answer.get("kind") == "Status":
            raise ApiError(answer["code"], answer["message"])
        if answer.get("type") == _HELM_RECORD:
            packed = base64.b64encode(gzip.compress(json.dumps(answer["data"]).encode()))
            answer["data"] = {"release": base64.b64encode(packed).decode()}
        return answer


def read(path):
    """Return the answers by state, and then by request."""
    by_state = defaultdict(dict)
    for request, states, answer in map(json.loads, path.read_text().splitlines()):
        for state in states:
            by_state[state][request] = answer
    return dict(by_state)


def write(path, by_state):
    states = defaultdict(list)
    for state, answers in sorted(by_state.items()):
        for request, answer in answers.items():
            states[request, json.dumps(answer, sort_keys=True)].append(state)
    rows = [(request, names, json.loads(answer)) for (request, answer), names in sorted(states.items())]
    path.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))


def _spelt(method, target, body):
    """Name a request. The digest of its body is part of the name, so that another dry run gets no answer."""
    return f"{method} {unquote(target)}" + (f" {digest(_stable(body))[-8:]}" if body else "")


def _stable(data):
    """Leave out what differs from one cluster to the next: ids, times, and the status that a controller writes."""
    if isinstance(data, list):
        return [_stable(item) for item in data if not (isinstance(item, dict) and item.get("subresource") == "status")]
    if not isinstance(data, dict):
        return data
    stable = {key: _stable(value) for key, value in data.items() if not (key == "status" and "spec" in data)}
    if "managedFields" in stable:  # The API server orders them by the second in which each was written.
        stable["managedFields"].sort(key=lambda entry: entry["manager"])
    if data.get("kind") == "SelfSubjectAccessReview":
        stable["status"] = {"allowed": data["status"]["allowed"]}
    return stable | {key: value for key, value in _SAME_IN_EVERY_RUN.items() if key in data}
