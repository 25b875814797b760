"""The rows as JSON and as JUnit XML, and the bundle for a support case."""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from airm_connect.catalog.parts import PARTS
from airm_connect.checks.verify import parts
from airm_connect.checks.verify.checklist import Result, Row
from airm_connect.checks.verify.subject import Subject
from airm_connect.cluster import workloads
from airm_connect.desired.metrics.workload import NAME
from airm_connect.errors import ConnectError
from airm_connect.manifests import name_of


def connected(rows: list[Row]) -> bool:
    return all(row.status != "fail" for row in rows)


def line(result: Result) -> str:
    if result.caused_by:
        return f"follows from {result.caused_by}"
    return f"{result.code}: {result.evidence}" if result.fix else result.evidence


def as_json(rows: list[Row]) -> str:
    listed = [
        {"name": row.name, "status": row.status, "results": [each._asdict() for each in row.results]} for row in rows
    ]
    return json.dumps({"connected": connected(rows), "rows": listed}, indent=2)


def as_junit(rows: list[Row]) -> bytes:
    statuses = [row.status for row in rows]
    totals = {"tests": len(rows), "failures": statuses.count("fail"), "skipped": statuses.count("skip")}
    suite = ElementTree.Element(
        "testsuite", {name: str(count) for name, count in totals.items()}, name="airm-connect verify"
    )
    for row in rows:
        case = ElementTree.SubElement(suite, "testcase", classname="airm-connect", name=row.name)
        # A log line may hold control characters, which XML cannot.
        lines = ["".join(filter(str.isprintable, f"{line(each)} {each.fix}".strip())) for each in row.results]
        tag = {"fail": "failure", "skip": "skipped"}.get(row.status, "system-out")
        ElementTree.SubElement(case, tag).text = "\n".join(lines)
    return bytes(ElementTree.tostring(suite, encoding="utf-8", xml_declaration=True))


def write_bundle(path: Path, rows: list[Row], subject: Subject | None) -> None:
    """It holds no object's spec, since that is where variables and their passwords are."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("findings.json", as_json(rows))
        for name, text in _evidence(subject) if subject else ():
            bundle.writestr(name, subject.redacted(text) if subject else "")


def _evidence(subject: Subject) -> Iterator[tuple[str, str]]:
    deployments = [each for part in PARTS.values() for each in parts.deployments_of(subject, part)]
    deployments += [each for each in subject.view.deployments if each["metadata"]["name"] == NAME]
    images = {name_of(each): [container["image"] for container in workloads.containers(each)] for each in deployments}
    releases = {name: release.status for name, release in subject.view.helm.items()}
    yield (
        "versions.json",
        json.dumps({"kubernetes": subject.view.version, "images": images, "helm": releases}, indent=2),
    )
    for namespace in sorted({each["metadata"]["namespace"] for each in deployments}):
        events = subject.api.items(f"/api/v1/namespaces/{namespace}/events")
        lines = (
            f"{each.get('lastTimestamp')} {each['involvedObject'].get('name')}: {each.get('message')}\n"
            for each in events
        )
        yield f"events/{namespace}.txt", "".join(lines)
    for pod in [*(pod for each in deployments for pod in subject.pods_of(each)), *list(subject.exporters.values())[:3]]:
        restarted = any(each["restartCount"] for each in pod["status"].get("containerStatuses", ()))
        for suffix, query in (("", {}), (".previous", {"previous": "true"}))[: 1 + restarted]:
            try:
                text = subject.log(pod, **query)
            except ConnectError as error:
                text = str(error)
            yield f"logs/{name_of(pod)}{suffix}.log", text
