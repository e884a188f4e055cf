"""Checks that pyproject.toml, the documentation and the launcher agree with the source."""

import ast
import re
import runpy
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

from packaging.requirements import Requirement

from segstudio.cli.main import COMMANDS
from segstudio.engine.registry.models import PUBLISHED_MODELS

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
LICENCE_TEXT = (ROOT / "docs" / "installing.md").read_text(encoding="utf-8").partition("## Licences")[2]


def normalize_requirement_name(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def iterate_imported_packages():
    for file in ROOT.glob("segstudio/**/*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                yield from (name.partition(".")[0] for name in names)


def test_dependencies_match_imports():
    extras = PROJECT["optional-dependencies"]
    declared = set(map(normalize_requirement_name, PROJECT["dependencies"] + extras["cluster"]))
    providers = packages_distributions()
    imported = set(iterate_imported_packages()) - {"segstudio", *sys.stdlib_module_names}
    assert {normalize_requirement_name(providers.get(name, [name])[0]) for name in imported} == declared


def test_licence_tables_name_every_transitive_dependency():
    requirements = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["cluster"]
    required_names, pending = set(map(normalize_requirement_name, requirements)), list(PROJECT["dependencies"])
    visited = set()
    while pending:
        if (requirement := Requirement(pending.pop())) not in visited:
            visited.add(requirement)
            required_names.add(normalize_requirement_name(requirement.name))
            for dependency in map(Requirement, requires(requirement.name) or ()):
                extras = ("", *requirement.extras)
                if not dependency.marker or any(dependency.marker.evaluate({"extra": extra}) for extra in extras):
                    pending.append(str(dependency))
    assert required_names - set(map(normalize_requirement_name, re.findall(r"\w[\w-]*", LICENCE_TEXT))) == set()


def test_licence_tables_name_every_weight_file_and_published_model():
    names = [path.name for path in (ROOT / "resources").rglob("*") if path.suffix in (".npy", ".npz", ".onnx")]
    names += [model.repository for model in PUBLISHED_MODELS.values()]
    assert [name for name in names if f"`{name}`" not in LICENCE_TEXT] == []


def test_launcher_treats_every_cli_command_as_headless(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "packaging")
    assert set(COMMANDS) <= runpy.run_path(str(ROOT / "packaging" / "launch.py"))["_HEADLESS_COMMANDS"]
