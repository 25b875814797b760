"""The rules of the architecture page that ruff has no check for."""

import ast
from collections import Counter
from itertools import pairwise

import pytest

from tests.support import ROOT

FILES = sorted(
    file for folder in ("airm_connect", "benchmarks", "components") for file in (ROOT / folder).rglob("*.py")
)
TREES = {str(file.relative_to(ROOT)): ast.parse(file.read_bytes()) for file in FILES}
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# A sentence that opens with one of these has no verb, or no noun, in front.
FRAGMENTS = {
    *(
        "About",
        "After",
        "Against",
        "Among",
        "As",
        "At",
        "Before",
        "Beside",
        "By",
        "For",
        "From",
        "If",
        "In",
        "It",
        "Its",
    ),
    *(
        "Not",
        "Of",
        "On",
        "Only",
        "So",
        "That",
        "Their",
        "These",
        "They",
        "This",
        "Those",
        "To",
        "Where",
        "With",
        "Without",
    ),
}
NOT_VERBS = FRAGMENTS | {
    *("A", "All", "An", "Any", "Each", "Empty", "Every", "False", "How", "No", "None", "One", "Our", "Returns", "The"),
    *("True", "What", "Whatever", "When", "Whether", "Which", "Who", "Why"),
}


def opening(docstring):
    return docstring.split()[0].rstrip(",.:")


def vague_name(node):
    return getattr(node, "id", None) == "each" or getattr(node, "arg", None) == "each"


def compressed(node):
    """Tell whether a comprehension holds another, or has a second loop that does more than flatten."""
    if not isinstance(node, COMPREHENSIONS):
        return False
    *outer, last = node.generators
    only_flattens = len(outer) == 1 and not (outer[0].ifs or last.ifs) and isinstance(getattr(node, "elt", 0), ast.Name)
    holds_another = any(inner is not node and isinstance(inner, COMPREHENSIONS) for inner in ast.walk(node))
    return holds_another or (bool(outer) and not only_flattens)


def function_without_verb(node):
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) or not (docstring := ast.get_docstring(node)):
        return False
    word = opening(docstring)
    return word in NOT_VERBS or not word.replace("-", "").isalpha()


def field_without_noun(node):
    if not isinstance(node, ast.ClassDef | ast.Module):
        return False
    docstrings = [
        after.value.value
        for field, after in pairwise(node.body)
        if isinstance(field, ast.Assign | ast.AnnAssign) and isinstance(getattr(after, "value", 0), ast.Constant)
        if isinstance(after, ast.Expr)
    ]
    return any(opening(text) in FRAGMENTS for text in (*docstrings, ast.get_docstring(node) or "A"))


@pytest.mark.parametrize(
    ("is_fault", "example"),
    [
        (vague_name, "[each for each in pods]"),
        (compressed, "[any(port for port in pod) for pod in pods]"),
        (function_without_verb, 'def f():\n    """Of a release."""'),
        (field_without_noun, 'name = 1\n"""Its name."""'),
    ],
)
def test_the_source_reads_plainly(is_fault, example):
    assert any(map(is_fault, ast.walk(ast.parse(example))))
    faults = [
        f"{file}:{getattr(node, 'lineno', 1)}" for file in TREES for node in filter(is_fault, ast.walk(TREES[file]))
    ]
    assert faults == []


def test_a_class_name_has_one_meaning():
    names = Counter(node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
