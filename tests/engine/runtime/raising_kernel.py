"""A kernel that raises, in a module that does not import numba."""

from segstudio.engine.runtime.jit import kernel


@kernel
def require_positive(value):
    if value <= 0:
        raise ValueError
