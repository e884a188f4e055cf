#!/usr/bin/env python3
"""Run SegStudio from a checkout, setting up whatever is missing first.

python3 packaging/launch.py [ARGUMENT ...]         the studio; the arguments go to `segstudio`
python3 packaging/launch.py test [ARGUMENT ...]    the tests; the arguments go to pytest
python3 packaging/launch.py test-consumers [ARGUMENT ...]    load default exports in Ultralytics and other consumers
python3 packaging/launch.py test-graphs [ARGUMENT ...]       compare the ONNX graphs with PyTorch
python3 packaging/launch.py lint                   ruff, mypy and import-linter
python3 packaging/launch.py benchmark [ROW ...]    our speed beside the peers'
python3 packaging/launch.py bundle                 build dist/segstudio, an application that needs no Python
python3 packaging/launch.py check-installs [PYTHON ...]    try the wheel, the sdist and pip install git+...
python3 packaging/launch.py check-installs --bundle        try dist/segstudio
python3 packaging/launch.py install-consumers      add Datumaro and ImageJ, which then read the exports in the tests
"""

from __future__ import annotations

import os
import subprocess
import sys

from environments import ROOT, ensure_compiled_kernels, ensure_environment, get_executable, run_step
from system_packages import SetupError, ensure_bundling_tools, ensure_imagej, ensure_qt_libraries

# Each consumer has its own environment. Datumaro needs an older OpenCV and Pillow than SegStudio does, Ultralytics'
# opencv-python would overwrite opencv-python-headless, and labelme installs all of PySide6.
_CONSUMER_PACKAGES = {
    "datumaro": ["datumaro"],
    "labelme": ["labelme"],
    "ultralytics": ["ultralytics", "torchvision", "pycocotools", "onnx"],
}
_HEADLESS_COMMANDS = {
    *("run", "count", "compare", "score", "tune", "train", "export", "import", "recover", "methods", "models"),
    *("suggest", "propagate", "lint", "-h", "--help", "--version"),
}
_COMMANDS_WITHOUT_KERNELS = {"methods", "models", "recover", "-h", "--help", "--version"}
_OFFSCREEN_COMMANDS = {"test", "test-consumers", "test-graphs", "benchmark", "check-installs"}
_EXTRA_BY_COMMAND = {
    "test": "test",
    "test-consumers": "test",
    "benchmark": "test",
    "lint": "lint",
}
_LINT_COMMANDS = [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports", "--no-logo"]]


def main(arguments: list[str]) -> int:
    """Set up what the command in `arguments` needs, run it, and return its exit status."""
    command, command_arguments = (arguments or [""])[0], arguments[1:]
    if command == "install-consumers":
        ensure_imagej()
        _ensure_consumer_environment("datumaro")
        return 0
    if command not in _HEADLESS_COMMANDS:
        ensure_qt_libraries(needs_display=command not in _OFFSCREEN_COMMANDS)
    if command == "test-graphs":
        return _test_graphs(command_arguments)
    if command == "bundle":
        return _build_bundle()
    if command == "check-installs":
        build_python = ensure_environment(".venv-build", ["build"])
        return subprocess.call([build_python, ROOT / "packaging" / "check_installs.py", *command_arguments])
    extra_installs = [["-e", f".[{_EXTRA_BY_COMMAND[command]}]"]] if command in _EXTRA_BY_COMMAND else []
    python = str(ensure_environment(".venv", ["-e", "."], *extra_installs))
    if command == "test":
        return subprocess.call([python, "-m", "pytest", *command_arguments], cwd=ROOT)
    if command == "test-consumers":
        for consumer_name in _CONSUMER_PACKAGES:
            _ensure_consumer_environment(consumer_name)
        return subprocess.call([python, "-m", "pytest", "-n0", "tests/consumers", *command_arguments], cwd=ROOT)
    if command == "lint":
        commands = [[str(get_executable(ROOT / ".venv", tool)), *flags] for tool, *flags in _LINT_COMMANDS]
        return max(subprocess.call(lint_command, cwd=ROOT) for lint_command in commands)
    if command == "benchmark":
        return _run_benchmarks(python, command_arguments)
    if command not in _COMMANDS_WITHOUT_KERNELS:
        ensure_compiled_kernels(".venv")
    # -P keeps a stray segstudio.py or numpy.py in the working directory from being imported.
    application = [python, "-P", "-m", "segstudio", *arguments]
    if os.name != "nt":
        os.execv(python, application)
    return subprocess.call(application)


def _ensure_consumer_environment(name: str) -> None:
    constraints = ROOT / "packaging" / f"constraints-{name}.txt"
    ensure_environment(f".venv-{name}", _CONSUMER_PACKAGES[name], constraints=constraints)


def _test_graphs(arguments: list[str]) -> int:
    """Test in a separate environment, so that the other tests run without PyTorch, as users do."""
    python = ensure_environment(".venv-training", ["-e", ".[test,training]"])
    selection = ["tests/engine/sam", "tests/engine/dino", "--ignore", "tests/engine/sam/test_real_model.py"]
    return subprocess.call([python, "-m", "pytest", "-n0", "-m", "", *selection, *arguments], cwd=ROOT)


def _run_benchmarks(python: str, arguments: list[str]) -> int:
    peers = (ROOT / "benchmarks" / "peers.txt").read_text(encoding="utf-8").split()
    # fast-slic has no wheel, and its build script needs Cython without declaring it.
    fast_slic = ["--no-binary", "fast-slic", "--no-build-isolation", "fast-slic==0.4.0"]
    peer_python = ensure_environment(".venv-peers", peers, fast_slic)
    return subprocess.call([python, "-m", "benchmarks", "--peer-python", peer_python, *arguments], cwd=ROOT)


def _build_bundle() -> int:
    """Build in a separate environment, because PyInstaller collects every installed package that a library imports."""
    ensure_bundling_tools()
    python = str(ensure_environment(".venv-bundle", ["-e", ".[bundle]"]))
    pyinstaller = [python, "-m", "PyInstaller", "-y", "--log-level=WARN", "packaging/segstudio.spec"]
    run_step(pyinstaller, "build the application")
    print(f"The application is the folder {ROOT / 'dist' / 'segstudio'}.", file=sys.stderr)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except SetupError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
