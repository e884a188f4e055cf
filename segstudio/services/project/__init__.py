"""An open project: its records, undo history, edits and recovery."""
