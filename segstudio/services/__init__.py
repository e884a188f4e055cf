"""Application logic that the window, the command line and the API share. Nothing here imports Qt."""
