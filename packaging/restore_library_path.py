"""Run-time hook of the Linux bundle: keep its libraries out of the programs that it starts, such as a file manager.

PyInstaller's bootloader changes LD_LIBRARY_PATH, which this process's dynamic linker has already read.
"""

import os

os.environ.pop("LD_LIBRARY_PATH", None)
if original_path := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
    os.environ["LD_LIBRARY_PATH"] = original_path
