"""Following and interpolating objects through the frames of a sequence, in the window."""
