"""Commands that open and save files."""
