"""Running a recipe on many images, with resumption and aggregate tables."""
