"""The PySide6 desktop application."""

import builtins

import PySide6.QtCore  # noqa: F401

# PySide's import hook reads the source of every module in search of `from __feature__`, which is not used here.
builtins.__import__ = vars(builtins)["__orig_import__"]
