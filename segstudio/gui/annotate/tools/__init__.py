"""The pointer tools, the controllers of Smart select and background removal."""
