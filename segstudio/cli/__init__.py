"""The command line: command selection, shared arguments and terminal output."""
