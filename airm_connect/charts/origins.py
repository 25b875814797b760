"""Fetches a chart or a manifest from its publisher or from a mirror, through the caller's proxy."""

import base64
import json
import tempfile
from pathlib import Path

import requests

from airm_connect.charts import archives, helm
from airm_connect.charts.sources import Chart, Source
from airm_connect.config.fields import Encrypted
from airm_connect.config.settings import Site
from airm_connect.errors import ConfigError, ConnectError, Problem

WRAPPED_MANIFEST = "manifest.yaml"
"""A registry takes only charts, so there a manifest is this file in a chart of its name."""


def is_folder(mirror: str | None) -> bool:
    return bool(mirror) and "://" not in str(mirror)


def location(site: Site, source: Source) -> str:
    return site.chart_mirror or (source.repository if isinstance(source, Chart) else source.url)


def fetch(site: Site, project: Path, source: Source, version: str) -> bytes:
    where = location(site, source)
    if is_folder(site.chart_mirror):
        return _read(project / Path(where).expanduser(), source, version)
    try:
        with tempfile.TemporaryDirectory() as folder:
            return _download(site, where, source, version, Path(folder))
    except (ConnectError, requests.RequestException) as error:
        # Not a proxy error's text, which may hold the proxy's URL.
        cause = "the proxy refused" if isinstance(error, requests.exceptions.ProxyError) else error
        fix = "chartMirror, its login and its CA" if site.chart_mirror else "the version, or set chartMirror"
        raise ConnectError(
            f"Could not download {source.filename(version)}: {cause}\nCheck this machine's HTTPS_PROXY and {fix}."
        ) from None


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
    oci, authority = where.startswith("oci://"), scratch / "ca.pem"
    flags: list[str | Path] = ["--version", version, "--destination", scratch]
    if site.chart_mirror_ca:
        authority.write_text(site.chart_mirror_ca)
        flags += ["--ca-file", authority]
    if not (oci or isinstance(source, Chart)):
        url = f"{where}/{source.filename(version)}" if site.chart_mirror else where.format(version=version)
        response = requests.get(url, timeout=60, verify=str(authority) if site.chart_mirror_ca else True)
        response.raise_for_status()
        return response.content
    # Without a readable password, as in `render`, Helm's own logins apply.
    if (password := site.chart_mirror_password) and not isinstance(password, Encrypted):
        login = base64.b64encode(f"{site.chart_mirror_username}:{password.get_secret_value()}".encode()).decode()
        (scratch / "logins.json").write_text(json.dumps({"auths": {where.split("/")[2]: {"auth": login}}}))
        flags += ["--registry-config", scratch / "logins.json"]
    helm.run("pull", *([f"{where}/{source.name}"] if oci else [source.name, "--repo", where]), *flags)
    archive = next(scratch.glob("*.tgz")).read_bytes()
    return archive if isinstance(source, Chart) else archives.read(archive, WRAPPED_MANIFEST)
