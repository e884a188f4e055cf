"""Installation of the Linux packages for Qt, fonts, venv, bundling and the ImageJ tests."""

from __future__ import annotations

import ctypes
import os
import platform
import shutil
import subprocess
import sys
from ctypes.util import find_library
from importlib.util import find_spec
from pathlib import Path

# Each library, with its package on Debian and Ubuntu. Where one was renamed, apt resolves the old name.
QT_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libX11.so.6": "libx11-6",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libfreetype.so.6": "libfreetype6",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libxkbcommon.so.0": "libxkbcommon0",
}
DISPLAY_LIBRARIES = {
    "libX11-xcb.so.1": "libx11-xcb1",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render.so.0": "libxcb-render0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-shm.so.0": "libxcb-shm0",
    "libxcb-sync.so.1": "libxcb-sync1",
    "libxcb-util.so.1": "libxcb-util1",
    "libxcb-xfixes.so.0": "libxcb-xfixes0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
}
IMAGEJ_JAR = Path("/usr/share/java/ij.jar")


class SetupError(Exception):
    """A setup step failed. The message tells the user how to fix it."""


def ensure_qt_libraries(needs_display: bool) -> None:
    """On Linux, install Qt's missing libraries and a font, including the X11 libraries if `needs_display`."""
    if sys.platform == "linux":
        required = QT_LIBRARIES | (DISPLAY_LIBRARIES if needs_display else {})
        missing = {library: package for library, package in required.items() if not _can_load_library(library)}
        if not _has_font():
            missing["a font"] = "fonts-dejavu-core"
        if missing:
            _install_packages(missing, "Qt")


def ensure_venv_module() -> None:
    """Install Python's venv package if `ensurepip` is missing, as Debian ships it separately."""
    if find_spec("ensurepip") is None:
        _install_packages({"the venv module": f"python3.{sys.version_info.minor}-venv"}, "Python")


def ensure_bundling_tools() -> None:
    """On Linux, install objdump and the shared libpython, which PyInstaller requires, if they are missing."""
    if sys.platform == "linux":
        missing = {} if shutil.which("objdump") else {"objdump": "binutils"}
        package = f"libpython3.{sys.version_info.minor}"
        if sys.base_prefix == "/usr" and not find_library(package.removeprefix("lib")):
            missing[f"{package}.so.1.0"] = package
        if missing:
            _install_packages(missing, "PyInstaller")


def ensure_imagej() -> None:
    """Install ImageJ and a Java compiler, which the ImageJ tests require, if they are missing."""
    missing = {} if IMAGEJ_JAR.exists() else {str(IMAGEJ_JAR): "libij-java"}
    missing |= {} if shutil.which("javac") else {"a Java compiler": "default-jdk-headless"}
    if missing:
        _install_packages(missing, "Testing with ImageJ")


def _can_load_library(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def _has_font() -> bool:
    if shutil.which("fc-list"):
        return bool(subprocess.run(["fc-list"], capture_output=True).stdout)
    return any(Path("/usr/share/fonts").rglob("*.[ot]t[fc]"))


def _is_debian_like() -> bool:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return False
    return bool({"debian", "ubuntu"} & {release["ID"], *release.get("ID_LIKE", "").split()})


def _install_packages(missing: dict[str, str], required_by: str) -> None:
    """Install the packages in `missing`, which maps each missing item to its Debian package.

    Raise SetupError, naming `required_by`, if apt or root access is unavailable or the installation fails.
    """
    error_message = f"{required_by} requires these missing components: {', '.join(missing)}."
    if not _is_debian_like():
        raise SetupError(f"{error_message}\nInstall them with your package manager, then run this again.")
    packages = list(missing.values())
    manual_instructions = f"As root, run: apt-get update && apt-get install {' '.join(packages)}"
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if sudo and not shutil.which("sudo"):
        raise SetupError(f"{error_message}\n{manual_instructions}")
    print(
        f"{error_message}\nInstalling{' with sudo' if sudo else ''}: {' '.join(packages)}", file=sys.stderr, flush=True
    )
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    subprocess.call([*apt, "update"], stdout=sys.stderr)  # One broken source fails this, yet the install may work.
    if subprocess.call([*apt, "install", "-y", "--no-install-recommends", *packages], stdout=sys.stderr):
        raise SetupError(f"The packages could not be installed. {manual_instructions}")
