"""Immutable data types on numpy: images, masks, partitions, project records, parameters and errors."""
