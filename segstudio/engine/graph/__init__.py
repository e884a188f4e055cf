"""Graph algorithms and their data structures: union-find, heaps, agglomeration and minimum cuts."""
