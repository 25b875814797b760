"""The rows as JSON and as JUnit XML, and the bundle for a support case."""

import json
import zipfile
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from airm_connect.errors import ConnectError
from airm_connect.findings.catalogue import STATUS
from airm_connect.findings.finding import Finding
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, name_of
from airm_connect.parts.kit.part import deployments_of
from airm_connect.parts.kit.subject import VerifyContext
from airm_connect.parts.registry import EVERY_PART
from airm_connect.verify.checklist import Row, missing_waivers, verdict, waived


def line(finding: Finding) -> str:
    if finding.caused_by:
        return f"follows from {finding.caused_by}"
    return f"{finding.code}: {finding.message}" if finding.fix else finding.message


def as_json(rows: list[Row]) -> str:
    def result(each: Finding) -> Json:
        texts = {"evidence": each.message, "fix": each.fix, "caused_by": each.caused_by}
        return {"code": each.code, "status": STATUS[each.level], **texts}

    listed = [
        {"name": row.name, "status": STATUS[row.level], "results": list(map(result, row.findings))} for row in rows
    ]
    report = {
        "connected": verdict(rows) == "connected",
        "verdict": verdict(rows),
        "waived": waived(rows),
        "missing_waivers": missing_waivers(rows),
        "rows": listed,
    }
    return json.dumps(report, indent=2)


def as_junit(rows: list[Row], failing: Collection[Row]) -> bytes:
    """Report as failures exactly the rows that make the command exit with 1."""
    # JUnit has no warning, and a check that was waived must not show as passed.
    statuses = ["fail" if row in failing else "skip" if row.unconfirmed else STATUS[row.level] for row in rows]
    totals = {"tests": len(rows), "failures": statuses.count("fail"), "skipped": statuses.count("skip")}
    suite = ElementTree.Element(
        "testsuite", {name: str(count) for name, count in totals.items()}, name="airm-connect verify"
    )
    ElementTree.SubElement(ElementTree.SubElement(suite, "properties"), "property", name="verdict", value=verdict(rows))
    for row, status in zip(rows, statuses, strict=True):
        case = ElementTree.SubElement(suite, "testcase", classname="airm-connect", name=row.name)
        # A log line may hold control characters, which XML cannot.
        lines = ["".join(filter(str.isprintable, f"{line(each)} {each.fix}".strip())) for each in row.findings]
        tag = {"fail": "failure", "skip": "skipped"}.get(status, "system-out")
        ElementTree.SubElement(case, tag).text = "\n".join(lines)
    return bytes(ElementTree.tostring(suite, encoding="utf-8", xml_declaration=True))


def write_bundle(path: Path, rows: list[Row], subject: VerifyContext | None) -> None:
    """It holds no object's spec, since that is where variables and their passwords are."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("findings.json", as_json(rows))
        for name, text in _evidence(subject) if subject else ():
            bundle.writestr(name, subject.redacted(text) if subject else "")


def _evidence(subject: VerifyContext) -> Iterator[tuple[str, str]]:
    deployments = [each for part in EVERY_PART for each in deployments_of(part, subject.view)]
    images = {name_of(each): [container["image"] for container in workloads.containers(each)] for each in deployments}
    releases = {name: release.status for name, release in subject.view.helm.items()}
    yield (
        "versions.json",
        json.dumps({"kubernetes": subject.view.version, "images": images, "helm": releases}, indent=2),
    )
    for namespace in sorted({each["metadata"]["namespace"] for each in deployments}):
        yield f"events/{namespace}.txt", _or_why_not(partial(_events, subject, namespace))
    for pod in [
        *(pod for each in deployments for pod in subject.pods_of(each)),
        *(pod for part in EVERY_PART for pod in part.verification.sample_pods(subject)),
    ]:
        yield f"logs/{name_of(pod)}.log", _or_why_not(partial(subject.log, pod))
        if any(each["restartCount"] for each in pod["status"].get("containerStatuses", ())):
            yield f"logs/{name_of(pod)}.previous.log", _or_why_not(partial(subject.log, pod, previous="true"))


def _events(subject: VerifyContext, namespace: str) -> str:
    events = subject.api.items(f"/api/v1/namespaces/{namespace}/events")
    return "".join(
        f"{each.get('lastTimestamp')} {each['involvedObject'].get('name')}: {each.get('message')}\n" for each in events
    )


def _or_why_not(read: Callable[[], str]) -> str:
    try:
        return read()
    except ConnectError as error:
        return f"Could not be read: {error}"
