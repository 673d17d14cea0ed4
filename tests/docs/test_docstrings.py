"""Each package says what it offers, and each public name has a docstring."""

import ast
import re

import pytest
from support.paths import ROOT

SOURCE = ROOT / "src/idsctl"
PACKAGES = sorted(file.parent for file in SOURCE.glob("*/**/__init__.py"))
for_each_package = pytest.mark.parametrize(
    "package", PACKAGES, ids=lambda it: str(it.relative_to(SOURCE))
)


def undocumented(parent):
    for node in parent.body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and not node.name.startswith("_"):
            yield from [] if ast.get_docstring(node) else [node.name]
            yield from undocumented(node) if isinstance(node, ast.ClassDef) else []


@for_each_package
def test_a_package_lists_its_modules_and_names_that_they_have(package):
    text = ast.get_docstring(ast.parse((package / "__init__.py").read_text()))
    listed = dict(re.findall(r"(?ms)^- `(\w+)`: (.*?)(?=^- |\Z)", text))
    modules = {it.stem for it in package.glob("*.py")} - {"__init__"}
    assert {*listed} == modules | {it.name for it in PACKAGES if it.parent == package}
    for module in modules:
        source = (package / f"{module}.py").read_text()
        for names in re.findall(r"\((`[\w`,\s]+`)\)", listed[module]):
            for name in re.findall(r"\w+", names):
                assert re.search(rf"\b{name}\b", source), f"{module} has no {name}"


@for_each_package
def test_every_module_and_public_name_has_a_docstring(package):
    trees = {file.name: ast.parse(file.read_text()) for file in package.glob("*.py")}
    assert [name for name, tree in trees.items() if not ast.get_docstring(tree)] == []
    assert [(name, it) for name, tree in trees.items() for it in undocumented(tree)] == []
