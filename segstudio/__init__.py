"""SegStudio: segment images, compare the results and export exact masks."""

import lazy_loader

from segstudio.version import __version__ as __version__

# The names in __init__.pyi are imported on first use, so that `segstudio --help` does not wait for numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
