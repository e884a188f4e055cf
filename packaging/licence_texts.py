"""Collection of the licence texts of the packages in a bundle."""

import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from importlib.metadata import distributions
from pathlib import Path

_LICENCE_PATTERN = re.compile(r"licen[cs]e|copying|notice|patents", re.IGNORECASE)
_COMMON_LICENCE_DIRECTORY = Path("/usr/share/common-licenses")


def copy_licences(bundled_paths: Sequence[Path], output_directory: Path) -> None:
    """Copy to `output_directory` the licences of each Python or Debian package that owns one of `bundled_paths`."""
    for relative_path, licence_path in (
        *_find_python_licences(set(bundled_paths)),
        *_find_debian_licences(bundled_paths),
    ):
        (output_directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(licence_path, output_directory / relative_path)


def _find_python_licences(bundled_paths: set[Path]) -> Iterator[tuple[Path, Path]]:
    """Yield (relative destination, source path) for the licences of Python and of each bundled distribution."""
    if (python_licence_path := Path(sysconfig.get_path("stdlib"), "LICENSE.txt")).exists():
        yield Path("Python", python_licence_path.name), python_licence_path
    for package in distributions():
        files = {file: Path(str(file.locate())) for file in package.files or ()}
        if not bundled_paths.isdisjoint(files.values()):
            for relative_path, file in files.items():
                # METADATA names the licence even where a wheel has no text, as Qt's has none.
                if relative_path.name == "METADATA" or (
                    _LICENCE_PATTERN.search(str(relative_path)) and relative_path.suffix not in (".py", ".pyc")
                ):
                    yield Path(package.name, *relative_path.parts[1:]), file


def _find_debian_licences(bundled_paths: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Yield (relative destination, source path) for the licences of the bundled Debian libraries."""
    if shutil.which("dpkg-query"):
        # Python may bring its own build of a library, such as OpenSSL, without the text that Debian's has.
        directories = Path("/lib"), Path("/usr/lib"), Path(sys.base_prefix, "lib").resolve()
        library_patterns = [
            f"*/{file.name}"
            for file in bundled_paths
            if ".so" in file.suffixes and any(map(file.resolve().is_relative_to, directories))
        ]
        search_output = subprocess.run(
            ["dpkg-query", "--search", *library_patterns], capture_output=True, encoding="utf-8"
        ).stdout
        for package in set(re.findall(r"^([^:\s]+):", search_output, re.MULTILINE)):
            if (licence_path := Path("/usr/share/doc", package, "copyright")).exists():
                yield Path("system", package), licence_path
        yield from (
            (Path("common", licence_path.name), licence_path) for licence_path in _COMMON_LICENCE_DIRECTORY.glob("*")
        )
