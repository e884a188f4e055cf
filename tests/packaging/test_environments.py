"""Tests of the launcher's virtual environment setup."""

import importlib
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def environments(tmp_path, monkeypatch):
    """Return packaging/environments.py rooted at an empty checkout, with commands recorded in `commands`, not run."""
    monkeypatch.syspath_prepend(ROOT / "packaging")
    module = importlib.import_module("environments")

    def record_command(command, **_):
        module.commands.append(command)
        if "venv" in command:
            shutil.rmtree(tmp_path / command[-1], ignore_errors=True)
            python = module.get_executable(tmp_path / command[-1], "python")
            python.parent.mkdir(parents=True, exist_ok=True)
            python.touch()
        return module.exit_status

    for name in ("pyproject.toml", "constraints.txt"):
        (tmp_path / name).touch()
    monkeypatch.setattr(module, "ROOT", tmp_path)
    monkeypatch.setattr(module, "commands", [], raising=False)
    monkeypatch.setattr(module, "exit_status", 0, raising=False)
    monkeypatch.setattr(subprocess, "call", record_command)
    return module


def install_project(environments):
    environments.commands.clear()
    environments.ensure_environment(".venv", ["-e", "."], constraints=environments.ROOT / "constraints.txt")
    return [" ".join(command) for command in environments.commands]


def test_launcher_requests_pinned_python_and_wheels_only_from_uv(environments, monkeypatch):
    monkeypatch.setattr(sys, "version", "3.99.0 (main)")
    _, install_uv, create_environment, install_libraries = install_project(environments)
    assert install_uv.endswith(f"install --only-binary :all: {environments.UV_REQUIREMENT}")
    assert create_environment.endswith(f"--python {environments.PYTHON_VERSION} .venv")
    assert "--constraints constraints.txt --only-binary :all: --no-binary segstudio" in install_libraries


def test_launcher_uses_current_interpreter_if_version_matches(environments):
    assert install_project(environments)[2].endswith(f"--python {sys.executable} .venv")


def test_launcher_reinstalls_only_after_constraints_change(environments):
    install_project(environments)
    assert install_project(environments) == []
    (environments.ROOT / "constraints.txt").write_text("numpy==2.5.0")
    create_environment, install_libraries = install_project(environments)
    assert "venv --clear" in create_environment
    assert "pip install" in install_libraries


def test_launcher_retries_failed_install(environments):
    install_project(environments)
    arguments = {"constraints": environments.ROOT / "constraints.txt"}
    environments.exit_status = 2
    with pytest.raises(environments.SetupError, match=r"install the libraries in \.venv \(exit status 2\)"):
        environments.ensure_environment(".venv", ["pytest"], **arguments)
    environments.exit_status = 0
    environments.commands.clear()
    environments.ensure_environment(".venv", ["pytest"], **arguments)
    assert [command[-1] for command in environments.commands] == ["pytest"]


def test_required_python_is_the_pinned_version(environments):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert project["requires-python"] == f">={environments.PYTHON_VERSION}"


@pytest.mark.parametrize("exit_status", [0, 1])
def test_launcher_compiles_kernels_once_and_continues_after_a_failure(environments, exit_status):
    install_project(environments)
    environments.commands.clear()
    environments.exit_status = exit_status
    for _ in range(2):
        environments.ensure_compiled_kernels(".venv")
    assert [Path(command[-1]).name for command in environments.commands] == ["compile_kernels.py"]
