"""PyInstaller specification of the one-directory bundle. Build it with `python3 packaging/launch.py bundle`."""

import shutil
import subprocess
import sys
from pathlib import Path

from PyInstaller.depend.bindepend import get_imports
from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata
from PySide6.QtCore import QSize
from PySide6.QtGui import QImageReader

PACKAGING_DIRECTORY = Path(SPECPATH)
sys.path[:0] = [str(PACKAGING_DIRECTORY), str(PACKAGING_DIRECTORY.parent)]

from bundle_contents import EXCLUDED_MODULES, should_bundle
from licence_texts import copy_licences
from native_libraries import shrink_native_libraries

from segstudio.io.images.sample_images import SAMPLE_FILES, get_sample_directory

RESOURCE_DIRECTORY = PACKAGING_DIRECTORY.parent / "resources"
ICON_PATH = RESOURCE_DIRECTORY / "icons" / "segstudio.svg"
LINUX_RUNTIME_HOOKS = ("lazy_symbols.py", "restore_library_path.py")


def render_icon_png() -> str:
    """Render the icon to a PNG and return its path. PyInstaller converts PNG to the Windows format, but not SVG."""
    reader, png_path = QImageReader(str(ICON_PATH)), str(Path(workpath) / "segstudio.png")
    reader.setScaledSize(QSize(256, 256))
    if not reader.read().save(png_path):
        sys.exit(f"Cannot render {ICON_PATH}: {reader.errorString()}")
    return png_path


def select_python_libraries(binaries: list[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    """Return `binaries` with Python's own copies of libraries such as OpenSSL and Expat, if it has any.

    PyInstaller takes the first library of each name, which may be the system's older one that Qt links to.
    """
    paths = {
        name: path
        for _, source, _ in binaries
        if Path(source).parent.name == "lib-dynload"
        for name, path in get_imports(source)
        if path and not path.startswith(("/lib", "/usr/lib"))
    }
    return [entry for entry in binaries if entry[0] not in paths] + [(*item, "BINARY") for item in paths.items()]


def compile_kernels() -> str:
    """Compile the kernels for the portable CPUs into a new directory, and return its path."""
    directory = Path(workpath) / "kernels"
    shutil.rmtree(directory, ignore_errors=True)
    subprocess.run([sys.executable, PACKAGING_DIRECTORY / "compile_kernels.py", "--bundle", directory], check=True)
    return str(directory)


analysis = Analysis(
    [str(PACKAGING_DIRECTORY.parent / "segstudio" / "__main__.py")],
    pathex=[str(PACKAGING_DIRECTORY.parent)],
    datas=[
        (str(RESOURCE_DIRECTORY), "segstudio/_resources"),
        (compile_kernels(), "segstudio/_resources/kernels"),
        (str(PACKAGING_DIRECTORY.parent / "segstudio" / "__init__.pyi"), "segstudio"),  # lazy-loader reads it at import.
        *((str(get_sample_directory() / name), "skimage/data") for name in SAMPLE_FILES.values()),
        # pydicom reads both at import.
        *collect_data_files("pydicom", includes=["data/*.json"]),
        *copy_metadata("pydicom"),
    ],
    # All of these are imported by name, on first use.
    hiddenimports=[
        *collect_submodules("segstudio"),
        *collect_submodules("imagecodecs", lambda name: name not in EXCLUDED_MODULES),
        *collect_submodules("numcodecs"),
        *collect_submodules("zarr.codecs"),
        *collect_submodules("pydicom.pixels"),
        *collect_submodules("huggingface_hub.utils"),
        "huggingface_hub.file_download",
        "skimage._shared.geometry",  # A Cython module imports it.
        *("PySide6.QtOpenGL", "PySide6.QtOpenGLWidgets"),  # pyqtgraph imports them even when it does not use OpenGL.
    ],
    runtime_hooks=[str(PACKAGING_DIRECTORY / name) for name in LINUX_RUNTIME_HOOKS] if sys.platform == "linux" else [],
    hooksconfig={"matplotlib": {"backends": ["Agg", "pdf", "svg"]}},
    excludes=list(EXCLUDED_MODULES),
    # The kernel cache key depends on the kernels' source files, and numba reads its own while it compiles.
    module_collection_mode={"segstudio": "py", "numba": "pyz+py"},
)
# A copy of GTK, GLib or the C++ runtime would clash with a newer desktop's drivers and themes.
# Only the libraries below are bundled, because a desktop may lack them.
analysis.exclude_system_libraries(
    ["libxcb-*", "libxkbcommon*", "libbz2*", "libcrypto*", "libffi*", "libgomp*", "libsqlite3*", "libssl*"]
)
if sys.platform == "linux":
    analysis.binaries = select_python_libraries(analysis.binaries)
executable = EXE(
    PYZ(analysis.pure),
    analysis.scripts,
    exclude_binaries=True,
    name="segstudio",
    icon=render_icon_png() if sys.platform == "win32" else None,
    # The commands need a console on Windows. One that was opened only for the window is hidden.
    console=True,
    hide_console="hide-early" if sys.platform == "win32" else None,
)
files = [entry for entry in (*analysis.binaries, *analysis.datas) if should_bundle(entry[0])]
output_directory = Path(COLLECT(executable, files, name="segstudio").name)

copy_licences([Path(source) for _, source, _ in [*analysis.pure, *analysis.binaries]], output_directory / "licences")
shutil.copy(PACKAGING_DIRECTORY.parent / "docs" / "installing.md", output_directory)
if sys.platform == "linux":
    shrink_native_libraries(output_directory / "_internal")
    for file in (ICON_PATH, PACKAGING_DIRECTORY / "segstudio.desktop", PACKAGING_DIRECTORY / "add-to-menu"):
        shutil.copy(file, output_directory)
