"""An example plug-in for SegStudio: the method `bands` and the annotation format `npz`."""
