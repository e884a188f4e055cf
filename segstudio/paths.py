"""The locations of resources, caches, settings and logs."""

import os
from pathlib import Path

import platformdirs

_PACKAGE_DIRECTORY = Path(__file__).parent

OUTPUT_MARKER = ".segstudio-output"
"""The file that marks a directory as created for an export, so that its images are not listed as inputs."""


def get_resource_path(name: str) -> Path:
    """Return the path of the resource `name`, which is inside the package in a wheel, and beside it in a checkout."""
    bundled_directory = _PACKAGE_DIRECTORY / "_resources"
    return (bundled_directory if bundled_directory.is_dir() else _PACKAGE_DIRECTORY.parent / "resources") / name


def get_cache_directory() -> Path:
    """Return $SEGSTUDIO_CACHE, or else the platform's user cache directory for SegStudio."""
    return Path(os.environ.get("SEGSTUDIO_CACHE") or platformdirs.user_cache_path("segstudio", appauthor=False))


def get_settings_directory() -> Path:
    """Return $SEGSTUDIO_SETTINGS, or else the platform's user configuration directory for SegStudio."""
    return Path(os.environ.get("SEGSTUDIO_SETTINGS") or platformdirs.user_config_path("segstudio", appauthor=False))


def get_log_path() -> Path:
    """Return the path of the log file, which is in the settings directory."""
    return get_settings_directory() / "segstudio.log"


def get_kernel_cache_directory() -> Path:
    """Return the directory of the compiled kernels, which has a subdirectory for each CPU."""
    return get_cache_directory() / "kernels"
