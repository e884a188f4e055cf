"""Removal of unused native code from a Linux bundle. Every remaining library stays a separate, replaceable file."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

_PATCHELF = Path(sys.executable).with_name("patchelf")
# These are loaded only through another file's NEEDED entry, and never by name at run time.
_LINKED_LIBRARY_PATTERNS = ("*.libs/*", "PySide6/Qt/lib/*", "onnxruntime/capi/libonnxruntime.so*")


def shrink_native_libraries(library_directory: Path) -> None:
    """Remove the duplicate and unused libraries in PyInstaller's `library_directory`, and strip the others."""
    unlink_hevc_encoder(library_directory)
    link_opencv_to_scipy_blas(library_directory)
    remove_unlinked_libraries(library_directory)
    for path in list_libraries(library_directory):
        strip_symbols(path)


def unlink_hevc_encoder(library_directory: Path) -> None:
    """Drop libheif's dependency on x265, which is under the GPL and only encodes. `lazy_symbols.py` permits that."""
    [encoder_path], [heif_path] = (library_directory.glob(f"*.libs/{name}*") for name in ("libx265", "libheif"))
    _run_tool(_PATCHELF, "--remove-needed", encoder_path.name, heif_path)


def link_opencv_to_scipy_blas(library_directory: Path) -> None:
    """Make OpenCV call SciPy's OpenBLAS, which has the same ABI and the symbol prefix `scipy_`, instead of its own."""
    [opencv_path], [opencv_blas_path], [scipy_blas_path] = (
        library_directory.glob(pattern)
        for pattern in ("cv2/cv2*.so", "opencv*.libs/libopenblas*", "scipy.libs/libscipy_openblas*")
    )
    names = _read_symbols(opencv_path, "--undefined-only") & _read_symbols(opencv_blas_path, "--defined-only")
    if missing_names := {f"scipy_{name}" for name in names} - _read_symbols(scipy_blas_path, "--defined-only"):
        sys.exit(f"{scipy_blas_path.name} lacks symbols that OpenCV needs: {', '.join(sorted(missing_names))}")
    with tempfile.TemporaryDirectory() as directory:
        (map_path := Path(directory, "symbols")).write_text("".join(f"{name} scipy_{name}\n" for name in names))
        _run_tool(_PATCHELF, "--rename-dynamic-symbols", map_path, opencv_path)
    _run_tool(_PATCHELF, "--replace-needed", opencv_blas_path.name, scipy_blas_path.name, opencv_path)
    _run_tool(_PATCHELF, "--force-rpath", "--add-rpath", "$ORIGIN/../scipy.libs", opencv_path)


def remove_unlinked_libraries(library_directory: Path) -> None:
    """Remove the libraries that no extension module or plug-in needs, directly or indirectly, and links to them."""
    needed_names = {
        path: set(re.findall(r"NEEDED +(\S+)", _read_headers(path))) for path in list_libraries(library_directory)
    }
    unlinked_paths = {path for pattern in _LINKED_LIBRARY_PATTERNS for path in library_directory.glob(pattern)}
    unlinked_paths &= needed_names.keys()
    linked_paths = needed_names.keys() - unlinked_paths
    while linked_paths:
        names = set().union(*(needed_names[path] for path in linked_paths))
        linked_paths = {path for path in unlinked_paths if path.name in names}
        unlinked_paths -= linked_paths
    for path in unlinked_paths:
        path.unlink()
    for path in [path for path in library_directory.rglob("*") if not path.exists()]:
        path.unlink()


def strip_symbols(path: Path) -> None:
    """Strip the library `path`, unless that changes its segments: `strip` can corrupt a file that patchelf edited."""
    stripped_path = path.with_name(f"{path.name}.stripped")
    _run_tool("strip", "--strip-unneeded", "-o", stripped_path, path)
    if _read_headers(stripped_path) == _read_headers(path):
        stripped_path.replace(path)
    else:
        stripped_path.unlink()


def list_libraries(library_directory: Path) -> list[Path]:
    """Return the shared objects under `library_directory`, without symbolic links."""
    return [path for path in library_directory.rglob("*.so*") if ".so" in path.suffixes and not path.is_symlink()]


def _read_headers(path: Path) -> str:
    """Return the program headers and the dynamic section of the library `path`."""
    return _run_tool("objdump", "--private-headers", path).replace(str(path), "")


def _read_symbols(path: Path, selection_option: str) -> set[str]:
    return set(_run_tool("nm", "--dynamic", "--format=just-symbols", selection_option, path).split())


def _run_tool(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout
