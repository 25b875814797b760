"""Fetches a chart or a manifest from its publisher or from a mirror, through the caller's proxy."""

import base64
import json
import tempfile
from pathlib import Path

import requests

from airm_connect import proxies, tls, web
from airm_connect.charts import archives, helm
from airm_connect.charts.sources import Chart, Source
from airm_connect.config.fields import readable
from airm_connect.config.settings import Site
from airm_connect.errors import ConfigError, ConnectError, Problem

WRAPPED_MANIFEST = "manifest.yaml"
"""The file that holds a manifest inside a chart of the same name, since a registry takes only charts."""


def is_folder(mirror: str | None) -> bool:
    return bool(mirror) and "://" not in str(mirror)


def location(site: Site, source: Source) -> str:
    if site.chart_mirror:
        return site.chart_mirror
    return source.repository if isinstance(source, Chart) else source.url


def fetch(site: Site, project: Path, source: Source, version: str) -> bytes:
    where = location(site, source)
    if is_folder(site.chart_mirror):
        return _read(project / Path(where).expanduser(), source, version)
    try:
        with tempfile.TemporaryDirectory() as folder:
            return _download(site, where, source, version, Path(folder))
    except ConnectError as error:
        fix = "chartMirror, its login and its CA" if site.chart_mirror else "the version, or set chartMirror"
        proxy = "this machine's HTTPS_PROXY, " if proxies.for_url(where.replace("oci:", "https:")) else ""
        raise ConnectError(f"Could not download {source.filename(version)}: {error}\nCheck {proxy}{fix}.") from None


def _read(folder: Path, source: Source, version: str) -> bytes:
    path = folder / source.filename(version)
    if not folder.is_dir():
        raise ConfigError([Problem("chartMirror", f"{folder} is not a folder. Correct or remove the key")])
    if not path.is_file():
        others = sorted(other.name for other in folder.glob(source.filename("[v0-9]*")))
        or_else = f", or set the part's version to match {' or '.join(others)}" if others else ""
        raise ConfigError([Problem("chartMirror", f"has no {path.name}. Add it with `airm-connect mirror`{or_else}")])
    return path.read_bytes()


def _download(site: Site, where: str, source: Source, version: str, scratch: Path) -> bytes:
    oci = where.startswith("oci://")
    if not (oci or isinstance(source, Chart)):
        return _get(f"{where}/{source.filename(version)}" if site.chart_mirror else where.format(version=version), site)
    arguments: list[str | Path] = [f"{where}/{source.name}"] if oci else [source.name, "--repo", where]
    arguments += ["--version", version, "--destination", scratch]
    if site.chart_mirror_ca:
        (scratch / "ca.pem").write_text(site.chart_mirror_ca)
        arguments += ["--ca-file", scratch / "ca.pem"]
    _pull(arguments, _helm_environments(site, where, scratch))
    archive = next(scratch.glob("*.tgz")).read_bytes()
    return archive if isinstance(source, Chart) else archives.read(archive, WRAPPED_MANIFEST)


def _helm_environments(site: Site, where: str, scratch: Path) -> list[dict[str, str]]:
    """Write a Helm config of our own, and list the environments to try. The empty one is the user's own Helm."""
    password = readable(site.chart_mirror_password)
    login = {"auth": base64.b64encode(f"{site.chart_mirror_username}:{password}".encode()).decode()}
    # An entry, even for no host, keeps Helm from looking for the system's credential helper.
    logins = {where.split("/")[2]: login} if password else {"none": {}}
    (scratch / "config.json").write_text(json.dumps({"auths": logins}))
    afresh = {
        "HELM_REGISTRY_CONFIG": str(scratch / "config.json"),
        "HELM_REPOSITORY_CONFIG": str(scratch / "repositories.yaml"),
        "DOCKER_CONFIG": str(scratch),
    }
    if password:
        return [afresh]
    # Helm's own logins apply too, but a stale one, or a stale repository, must not break a download that needs none.
    return [{}, afresh] if site.chart_mirror else [afresh, {}]


def _pull(arguments: list[str | Path], environments: list[dict[str, str]]) -> None:
    """Run `helm pull` in each environment until one works. If none does, raise the first error."""
    errors = []
    for environment in environments:
        try:
            helm.run("pull", *arguments, env=environment)
            return
        except ConnectError as error:
            errors.append(error)
    raise errors[0]


def _get(url: str, site: Site) -> bytes:
    try:
        response = web.session(tls.context(site.chart_mirror_ca)).get(url, timeout=60)
        response.raise_for_status()
    except (requests.exceptions.ProxyError, requests.exceptions.InvalidURL):
        raise ConnectError("the proxy refused, or is no valid URL") from None  # Its text may hold the proxy's login.
    except requests.RequestException as error:
        raise ConnectError(str(error)) from None
    return response.content
