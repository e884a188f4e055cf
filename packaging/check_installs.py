"""Install the last commit as a wheel and from git, and smoke-test each in an empty directory.

Usage: python3 packaging/launch.py check-installs [PYTHON ... | --bundle]

With --bundle, smoke-test the bundle in dist/segstudio instead. On Linux, only the model download has network access.
"""

import csv
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from environments import ROOT, get_executable

EXPECTED_SDIST_ENTRIES = {
    "segstudio",
    "resources",
    "docs",
    "CHANGELOG.md",
    "README.md",
    "pyproject.toml",
    "PKG-INFO",
    ".gitignore",
}
SAMPLE_NUCLEUS_COUNT = 46
OFFLINE_PREFIX = ("unshare", "--map-root-user", "--net") if sys.platform == "linux" else ()
EXPORT_FORMATS = ("tiff", "coco", "yolo", "geojson", "imagej")
FIGURE_SIGNATURES = {"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF"}

API_SCRIPT = """
import numpy, PIL.Image, segstudio
segstudio.export(result := segstudio.segment("photograph/cat.png"), "cat_labels.png")
assert result.labels.max() > 1
for mask in ("cat_labels.png", "photograph-gestalt/cat_labels.png"):
    assert numpy.array_equal(PIL.Image.open(mask), result.labels), mask
"""
GUI_SCRIPT = """
from PySide6.QtCore import QTimer
from segstudio.__main__ import main
from segstudio.gui.shell.main_window import MainWindow

def show_and_poll(window, show=MainWindow.show):
    def close_when_segmented():
        if all(pane.run for pane in window.state.comparison.panes):
            window.close()
    show(window)
    assert not window.windowIcon().pixmap(32).isNull()
    QTimer(window, interval=200, timeout=close_when_segmented).start()

MainWindow.show = show_and_poll
raise SystemExit(main(["photograph/cat.png"]))
"""


def run_command(*command: str | Path, directory: Path) -> None:
    """Run `command` in `directory` with stdout discarded, and raise if it fails or times out."""
    subprocess.run(command, cwd=directory, check=True, timeout=900, stdout=subprocess.DEVNULL)


def run_offline(*command: str | Path, directory: Path) -> None:
    """Call `run_command`, on Linux in a network namespace without any connection."""
    run_command(*OFFLINE_PREFIX, *command, directory=directory)


def create_check_directory(python: Path, parent_directory: Path) -> Path:
    """Return a new directory with the images that `python` writes, and select empty settings and an empty hub cache."""
    (directory := parent_directory / "check").mkdir()
    os.environ.update(HF_HUB_CACHE=str(directory / "hub"), SEGSTUDIO_SETTINGS=str(directory / "settings"))
    run_command(python, ROOT / "packaging" / "write_check_images.py", directory=directory)
    return directory


def count_regions(program: Path, input_name: str, method: str, *options: str, directory: Path) -> dict[str, int]:
    """Run `method` offline on `input_name` in `directory`, and return the region counts by image name."""
    output_name = f"{input_name}-{method}"
    run_offline(program, "run", input_name, "--out", output_name, "--method", method, *options, directory=directory)
    with (directory / output_name / "summary.csv").open(encoding="utf-8-sig") as summary_file:
        return {row["image"]: int(row["count"]) for row in csv.DictReader(summary_file)}


def check_methods(program: Path, directory: Path) -> None:
    """Check that `program` segments a photograph and counts nuclei offline, and exports the results."""
    if (region_count := count_regions(program, "photograph", "gestalt", directory=directory)["cat.png"]) < 2:
        sys.exit(f"The gestalt method of {program} found {region_count} regions; expected at least 2.")
    format_options = [f"--format={name}" for name in EXPORT_FORMATS]
    for method, tolerance in (("nuclei", 0), ("watershed", 4)):
        [count] = count_regions(program, "nuclei", method, *format_options, directory=directory).values()
        if abs(count - SAMPLE_NUCLEUS_COUNT) > tolerance:
            sys.exit(f"The {method} method of {program} counted {count} nuclei; expected {SAMPLE_NUCLEUS_COUNT}.")


def check_deferred_imports(program: Path, directory: Path) -> None:
    """Check that `program` reads each image format and writes each figure format, offline."""
    [video_path] = directory.glob("*.mp4")
    expected_names = {path.name for path in (video_path, *(directory / "formats").iterdir())}
    counts = count_regions(program, "formats", "slic", "--plane=0", directory=directory)
    counts |= count_regions(program, video_path.name, "slic", "--plane=0,1", directory=directory)
    if failed_names := [name for name in expected_names if counts.get(name, 0) < 2]:
        sys.exit(f"{program} did not segment {', '.join(sorted(failed_names))}.")
    for suffix, signature in FIGURE_SIGNATURES.items():
        path = directory / f"figure.{suffix}"
        run_offline(program, "compare", "photograph/cat.png", "--out", path, directory=directory)
        if not path.read_bytes().startswith(signature):
            sys.exit(f"{program} wrote {path.name} without the signature {signature!r}.")


def check_sam(program: Path, directory: Path) -> None:
    """Check that `program` downloads SAM, which exercises its TLS libraries, and then runs it offline."""
    run_command(program, "models", "download", "sam", directory=directory)
    if (region_count := count_regions(program, "photograph", "sam", "--points=4", directory=directory)["cat.png"]) < 2:
        sys.exit(f"The sam method of {program} found {region_count} regions; expected at least 2.")
    run_offline(program, "models", "remove", "sam", directory=directory)


def check_bundle(bundle_directory: Path, work_directory: Path) -> None:
    """Check the commands of the bundle in `work_directory`, and that it has its kernels and no PyTorch."""
    program = bundle_directory / ("segstudio.exe" if os.name == "nt" else "segstudio")
    if not program.exists():
        sys.exit(f"{program} is missing. Run: python3 packaging/launch.py bundle")
    if torch_paths := [*bundle_directory.glob("*/torch"), *bundle_directory.rglob("*libtorch*")]:
        sys.exit(f"The bundle contains PyTorch: {torch_paths[0]}")
    directory = create_check_directory(get_executable(ROOT / ".venv-bundle", "python"), work_directory)
    cache_directory = Path(os.environ["SEGSTUDIO_CACHE"])
    check_methods(program, directory)
    compiled_names = [path.name for path in cache_directory.rglob("*.bin")]
    if compiled_names and any(bundle_directory.glob("*/segstudio/_resources/kernels/*")):
        sys.exit(f"The bundle compiled kernels that it should include: {', '.join(compiled_names)}")
    check_deferred_imports(program, directory)
    check_sam(program, directory)
    os.environ["SEGSTUDIO_KERNEL_CPU"] = "generic"  # No bundled kernel matches this CPU, so the compiler must work.
    count_regions(program, "photograph", "felzenszwalb", directory=directory)
    print("bundle: the methods, formats, figures, Segment Anything and the compiler work", flush=True)


def check_install(interpreter: str, source: str | Path, work_directory: Path) -> None:
    """Install `source` for `interpreter` under `work_directory`, and run the CLI, the API and the GUI.

    The constraints file is not used, because users install without it.
    """
    python, program = (get_executable(work_directory / "venv", name) for name in ("python", "segstudio"))
    run_command(interpreter, "-m", "venv", "venv", directory=work_directory)
    run_command(python, "-m", "pip", "install", "-qq", "--no-compile", source, directory=work_directory)
    directory = create_check_directory(python, work_directory)
    check_methods(program, directory)
    check_deferred_imports(program, directory)
    check_sam(program, directory)
    run_offline(python, "-c", API_SCRIPT, directory=directory)
    run_offline(python, "-c", GUI_SCRIPT, directory=directory)
    if (log_path := directory / "settings" / "segstudio.log").read_bytes():
        sys.exit(log_path.read_text(encoding="utf-8"))


def check_distributions(interpreters: list[str], work_directory: Path) -> None:
    """Build the sdist, and the wheel from it, in `work_directory`, and check the installs with each interpreter."""
    run_command("git", "clone", "-q", ROOT, "clone", directory=work_directory)
    run_command(sys.executable, "-m", "build", "-q", "--outdir", work_directory, "clone", directory=work_directory)
    [wheel], [sdist] = work_directory.glob("*.whl"), work_directory.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        if mismatches := EXPECTED_SDIST_ENTRIES ^ {name.split("/")[1] for name in archive.getnames()}:
            sys.exit(f"Missing from the sdist, or unexpected in it: {', '.join(sorted(mismatches))}")
    sources: dict[str, str | Path] = {"wheel": wheel, "git": f"git+{(work_directory / 'clone').as_uri()}"}
    for interpreter in interpreters:
        for source_type, source in sources.items():
            with tempfile.TemporaryDirectory(dir=work_directory) as directory:
                check_install(interpreter, source, Path(directory))
            print(f"{source_type} on {interpreter}: the CLI, the API and the GUI work", flush=True)


if __name__ == "__main__":
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as work_directory:
        os.environ.update(QT_QPA_PLATFORM="offscreen", SEGSTUDIO_CACHE=str(Path(work_directory, "cache")))
        if sys.argv[1:] == ["--bundle"]:
            check_bundle(ROOT / "dist" / "segstudio", Path(work_directory))
        else:
            interpreters = [str(Path(shutil.which(argument) or argument).absolute()) for argument in sys.argv[1:]]
            check_distributions(interpreters or [sys.executable], Path(work_directory))
