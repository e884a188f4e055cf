"""Exporting objects in other tools' formats, and importing theirs."""
