"""Kernel compilation, the thread pool, caches, progress and cancellation."""
