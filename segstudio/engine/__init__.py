"""The algorithms. Nothing here touches Qt or the user's files."""
