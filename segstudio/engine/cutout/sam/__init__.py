"""The cut-out backend for Segment Anything."""
