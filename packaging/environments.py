"""Virtual environments in the checkout, created and filled by uv."""

from __future__ import annotations

import hashlib
import os
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from system_packages import SetupError, ensure_venv_module

ROOT = Path(__file__).resolve().parent.parent
CONSTRAINTS = ROOT / "packaging" / "constraints.txt"
PYTHON_VERSION = (ROOT / ".python-version").read_text(encoding="utf-8").strip()
UV_REQUIREMENT = "uv==0.14.1"


def ensure_environment(name: str, *installs: list[str], constraints: Path = CONSTRAINTS) -> Path:
    """Return the interpreter of the environment `name`, after running each `uv pip install` of `installs` once.

    The environment is recreated when its Python version, `constraints` or the project's dependencies change.
    """
    directory = ROOT / name
    python = get_executable(directory, "python")
    inputs = [PYTHON_VERSION.encode(), constraints.read_bytes(), (ROOT / "pyproject.toml").read_bytes(), bytes(ROOT)]
    created_marker = directory / f"created-{_compute_digest(b''.join(inputs))}"
    if not (created_marker.exists() and python.exists()):
        # uv searches PATH, and downloads the version if none is there. This interpreter may not be on PATH.
        interpreter = sys.executable if sys.version.startswith(f"{PYTHON_VERSION}.") else PYTHON_VERSION
        _run_uv(
            ["venv", "--clear", "--no-project", "--python", interpreter, name],
            f"create {name} with Python {PYTHON_VERSION}",
        )
        created_marker.touch()
    for arguments in installs:
        installed_marker = directory / f"installed-{_compute_digest(shlex.join(arguments).encode())}"
        if not installed_marker.exists():
            options = ["--python", name, "--constraints", constraints.relative_to(ROOT).as_posix()]
            # Without a wheel, uv stops at once instead of compiling a library for many minutes.
            options += ["--only-binary", ":all:", "--no-binary", "segstudio", "--compile-bytecode"]
            _run_uv(["pip", "install", *options, *arguments], f"install the libraries in {name}")
            installed_marker.touch()
    return python


def ensure_compiled_kernels(name: str) -> None:
    """Fill the user's kernel cache with the SegStudio in the environment `name`, once.

    After a failure, SegStudio compiles each kernel on first use.
    """
    compiled_marker = ROOT / name / "compiled-kernels"
    if not compiled_marker.exists():
        command = [str(get_executable(ROOT / name, "python")), "-P", str(ROOT / "packaging" / "compile_kernels.py")]
        with suppress(SetupError):
            run_step(command, "compile the engine for this processor")
        compiled_marker.touch()


def get_executable(environment_directory: Path, name: str) -> Path:
    """Return the path of the program `name` in a virtual environment."""
    return environment_directory / (f"Scripts/{name}.exe" if os.name == "nt" else f"bin/{name}")


def run_step(command: list[str], purpose: str) -> None:
    """Run `command` in the checkout with its output on standard error, and raise SetupError if it fails."""
    print(f"SegStudio setup: {purpose}", file=sys.stderr, flush=True)
    if status := subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
        raise SetupError(f"Could not {purpose} (exit status {status}). Fix the cause shown above and run this again.")


def _run_uv(arguments: list[str], purpose: str) -> None:
    # Like pip, trust the system's certificates, which include those of an organisation's proxy.
    run_step([str(_ensure_uv()), "--system-certs", *arguments], purpose)


def _ensure_uv() -> Path:
    """Return the pinned uv, installed by pip into an environment of its own."""
    directory = ROOT / ".venv-uv"
    installed_marker = directory / f"installed-{UV_REQUIREMENT}"
    if not installed_marker.exists():
        ensure_venv_module()
        run_step([sys.executable, "-m", "venv", "--clear", str(directory)], f"create {directory.name}")
        pip = [str(get_executable(directory, "python")), "-m", "pip", "--disable-pip-version-check"]
        run_step([*pip, "install", "--only-binary", ":all:", UV_REQUIREMENT], "install uv")
        installed_marker.touch()
    return get_executable(directory, "uv")


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
