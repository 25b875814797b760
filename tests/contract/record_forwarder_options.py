"""Prints forwarder-options.yaml: the name and type of every option in Alloy's and Vector's own references.

python tests/contract/record_forwarder_options.py ALLOY_CLONE ALLOY_TAG VECTOR_CLONE VECTOR_TAG
"""

import re
import subprocess
import sys
from functools import partial

import yaml

ALLOY = (
    "discovery.kubernetes",
    "discovery.relabel",
    "prometheus.relabel",
    "prometheus.remote_write",
    "prometheus.scrape",
)
VECTOR = {
    "sources": ("prometheus_scrape",),
    "transforms": ("filter", "remap"),
    "sinks": ("prometheus_exporter", "prometheus_remote_write"),
}


def show(clone, tag, path):
    return subprocess.check_output(["git", "-C", clone, "show", f"{tag}:{path}"], text=True)


def alloy_options(read, component):
    """Read a page that has a table of its blocks, and a table of arguments under each block's heading."""
    page = read(f"docs/sources/reference/components/{component.partition('.')[0]}/{component}.md")
    page = re.sub(r'\{\{< docs/shared lookup="([^"]+)".*', lambda found: read(f"docs/sources/shared/{found[1]}"), page)
    sections = dict(re.findall(r"(?ms)^#+ `?([\w ]+)`?$(.*?)(?=^#+ )", page))
    paths = {(): "Arguments"}
    for cell in re.findall(r"(?m)^\| ([^|]*\[`[^|]*)\|", sections["Blocks"]):
        blocks = re.findall(r"`(\w+)`", cell)
        paths[tuple(blocks)] = blocks[-1]
    for blocks, heading in paths.items():
        for name, kind in re.findall(r"(?m)^\| `(\w+)` *\| `(\w+)", sections.get(heading, "")):
            yield "/".join(("alloy", component, *blocks, name)), kind


def vector_options(read, section, component):
    """Read generated CUE, in which each line's indentation gives its place. A type is a name, or a list of choices."""
    options, choices = {}, {}
    for file in (f"generated/{section}.cue", f"{section}/generated/{component}.cue"):
        text = re.sub(r'(?s)""".*?"""', '""', read(f"website/cue/reference/components/{file}"))
        parents = []
        for indent, keys in re.findall(r'(?m)^(\t*)((?:[\w"*]+: +)+)', text):
            parents[len(indent) :] = [re.sub(": +", "/", keys)]
            path = "".join(parents).partition("/configuration/")[2].replace("/type/object/options/", "/")
            if "*" in path:  # The values of a map.
                continue
            if found := re.fullmatch(r"(.+?)/type/string/enum/(\w+)/", path):
                choices.setdefault(found[1], []).append(found[2])
            elif found := re.match(r"(.+?)/type/(string|bool|uint|float|array|object|condition)/", path):
                options.setdefault(found[1], found[2])
    return {f"vector/{section}/{component}/{name}": kind for name, kind in (options | choices).items()}


def main(alloy_clone, alloy_tag, vector_clone, vector_tag):
    options = {}
    for component in ALLOY:
        options.update(alloy_options(partial(show, alloy_clone, alloy_tag), component))
    for section, components in VECTOR.items():
        for component in components:
            options.update(vector_options(partial(show, vector_clone, vector_tag), section, component))
    print("# Made by record_forwarder_options.py, from the references in grafana/alloy and vectordotdev/vector.")
    versions = {"versions": {"alloy": alloy_tag, "vector": vector_tag}}
    print(yaml.safe_dump(versions | options, default_flow_style=None, width=200), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
