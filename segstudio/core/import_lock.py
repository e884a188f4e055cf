"""The lock for importing SciPy and scikit-image inside functions, which keeps them out of start-up."""

import threading

IMPORT_LOCK = threading.RLock()
"""Their subpackages import each other. If two threads import different ones at once, Python detects a cycle of module
locks, and either raises or returns a partly initialised module."""
