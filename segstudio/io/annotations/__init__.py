"""Annotation formats of other tools: the format interface, registry and shared codecs."""
