"""Following objects through frames or slices with the memory of Segment Anything 2."""
