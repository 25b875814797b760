"""The manual: its generated pages, its links, and the command that prints it."""

import re

import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from airm_connect.cli import app, docs, generate
from tests.support import ROOT

PAGES = sorted((ROOT / "docs").rglob("*.md"))
MARKDOWN = MarkdownIt().enable("table")


def anchors(file):
    """Spell each heading as GitHub does."""
    tokens = MARKDOWN.parse(file.read_text())
    headings = [tokens[number + 1].content for number, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(file):
    return re.findall(r'<a href="(?!https?:)(.*?)"', MARKDOWN.render(file.read_text()))


def broken_links(file):
    for link in links(file):
        path, _, anchor = link.partition("#")
        target = file.parent / path if path else file
        if not target.is_file() or (anchor and anchor not in anchors(target)):
            yield link


def test_the_generated_pages_are_current():
    stale = [path for path, text in generate.contents(ROOT).items() if (ROOT / path).read_text() != text]
    assert stale == [], "Run `python -m airm_connect.cli.generate`."


@pytest.mark.parametrize("file", [ROOT / "README.md", ROOT / "CHANGELOG.md", *PAGES], ids=lambda file: file.name)
def test_every_link_resolves(file):
    assert list(broken_links(file)) == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# `It`'s here\n[1](#its-here) [2](a.md#gone) [3](b.md)\n```sh\n# gone\n```")
    assert list(broken_links(page)) == ["a.md#gone", "b.md"]


def test_there_are_few_pages_and_both_the_readme_and_the_command_list_each():
    assert len(PAGES) <= 22
    assert set(PAGES) <= {ROOT / link for link in links(ROOT / "README.md")}
    listed = re.findall(r"(?m)^  (\S+)", CliRunner().invoke(app, ["docs"]).output)
    assert sorted(listed) == sorted(page.stem for page in PAGES)


def test_every_page_that_a_message_names_exists():
    files = [*ROOT.glob("airm_connect/**/*.py"), *ROOT.glob("components/*.py"), *ROOT.glob(".github/**/*.yml"), *PAGES]
    named = set(re.findall(r"airm-connect docs ([a-z][\w-]*)", "\n".join(file.read_text() for file in files)))
    assert {"credentials", "gitops"} <= named <= docs.pages().keys()


@pytest.mark.parametrize("name", ["gitops", "GitOps", "gitops.md", "../guides/gitops.md#removal"])
def test_a_page_is_printed_by_its_name_or_a_link_to_it(name):
    assert CliRunner().invoke(app, ["docs", name]).output == (ROOT / "docs/guides/gitops.md").read_text()


@pytest.mark.parametrize("name", ["gitop", "", "../../README.md"])
def test_an_unknown_page_is_refused_with_the_choices(name):
    result = CliRunner().invoke(app, ["docs", name])
    assert (result.exit_code, result.stdout) == (2, "")
    assert re.search("no such page.*gitops", result.stderr)
