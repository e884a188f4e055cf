"""The decorators that all kernels use. numba is imported only when a kernel is not in the cache.

Kernels release the GIL and never allocate: callers pass in the output arrays, and distribute fixed chunks over the
shared thread pool. numba's own `parallel=True` can abort the process when several threads use it.
"""

import hashlib
import inspect
import sys
import threading
from collections.abc import Callable, Hashable
from functools import cache, update_wrapper
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import numpy as np

from segstudio.engine.runtime.compile_events import track_kernel_wait
from segstudio.engine.runtime.signatures import Signature, compute_dispatch_key, describe_arguments

# Casts for use in kernels, typed so that mypy treats their results as Python's int and float.
int64 = cast(Callable[[Any], int], np.int64)
float32 = cast(Callable[[Any], float], np.float32)

_CODE_GENERATOR_FILES = ("jit.py", "compiler.py", "entry_point.py", "vector_type.py")


class _DeferredModule:
    """A proxy that imports the module `name` at the first access of an attribute."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # doctest and inspect probe every global of a module.
            raise AttributeError(attribute)
        return getattr(import_module(self._name), attribute)


# The modules that the body of an intrinsic uses.
ir: Any = _DeferredModule("llvmlite.ir")
types: Any = _DeferredModule("numba.core.types")
cgutils: Any = _DeferredModule("numba.core.cgutils")
vector_type: Any = _DeferredModule("segstudio.engine.runtime.vector_type")
_compiler: Any = _DeferredModule("segstudio.engine.runtime.compiler")
_kernel_cache: Any = _DeferredModule("segstudio.engine.runtime.kernel_cache")


class JitFunction:
    """A function that kernels can call. `options` are those of `numba.njit`, or None for an intrinsic."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any] | None) -> None:
        update_wrapper(cast(Any, self), function)
        self.function = function
        self.options = options

    @property
    def _numba_type_(self) -> Any:
        """The type that numba infers for a global with this value."""
        return _compiler.get_function_type(self.function, self.options)


class Kernel(JitFunction):
    """A function that Python can call too. Its machine code for a signature is loaded or compiled at the first call."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, options)
        self.entry_points: dict[Signature, Callable[..., Any]] = {}
        self._entry_points_by_key: dict[Hashable, Callable[..., Any]] = {}
        self._parameter_count = function.__code__.co_argcount
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) != self._parameter_count:
            bound_arguments = inspect.signature(self.function).bind(*arguments, **keywords)
            bound_arguments.apply_defaults()
            arguments = tuple(bound_arguments.arguments.values())
        key = compute_dispatch_key(arguments)
        if (entry_point := self._entry_points_by_key.get(key)) is None:
            entry_point = self._entry_points_by_key[key] = self.load_entry_point(describe_arguments(arguments))
        if (result := entry_point(arguments)) is NotImplemented:
            raise RuntimeError(f"The kernel {self.function.__qualname__} raised an exception.")
        return result

    def load_entry_point(self, signature: Signature) -> Callable[..., Any]:
        """Return the native function for `signature`, which takes the arguments as one tuple."""
        with track_kernel_wait(), self._lock:
            if signature not in self.entry_points:
                symbol = self.compute_symbol(signature)
                self.entry_points[signature] = _kernel_cache.load_or_compile(
                    symbol, lambda: self.compile_object(signature, symbol)
                )
            return self.entry_points[signature]

    def compute_symbol(self, signature: Signature) -> str:
        """Return a name that changes with `signature` and the source, but not with the package's location."""
        identity = _compute_source_digest(self.function.__module__), self.function.__code__.co_firstlineno, signature
        return f"{self.function.__name__}_{hashlib.sha256(repr(identity).encode()).hexdigest()[:20]}"

    def compile_object(self, signature: Signature, symbol: str) -> Any:
        """Return a `KernelObject` for `signature` that exports `symbol`, without using the cache."""
        return _compiler.compile_object(self.function, self.options, signature, symbol)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call, and cache the machine code on disk.

    Python may pass arrays, scalars, None and tuples of those. The result is None, a scalar or a tuple of scalars.
    """
    return cast(Function, Kernel(function, {"fastmath": {"contract"}}))


def reduction_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` like `kernel`, but allow reordering float operations, so that reductions are vectorised.

    Its values must not be NaN.
    """
    return cast(Function, Kernel(function, {"fastmath": {"contract", "reassoc", "nnan", "nsz"}}))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` as a helper that is inlined into the kernels that call it."""
    return cast(Function, JitFunction(function, {"fastmath": {"contract"}, "forceinline": True}))


def intrinsic(function: Callable[..., Any]) -> Any:
    """Apply `numba.extending.intrinsic` to `function` when a kernel that calls it is compiled."""
    return JitFunction(function, None)


def emit_call(builder: Any, name: str, result_type: Any, *operands: Any, **flags: Any) -> Any:
    """Emit a call of the external function or LLVM intrinsic `name`, with the `flags` of `builder.call`."""
    function_type = ir.FunctionType(result_type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), operands, **flags)


@cache
def _compute_source_digest(module_name: str) -> str:
    """Return a hash of the module `module_name`, of the code generator, and of the modules whose kernels it imports."""
    module = sys.modules[module_name]
    digest = hashlib.sha256(Path(str(module.__file__)).read_bytes() + _compute_generator_digest())
    callee_modules = {value.__module__ for value in vars(module).values() if isinstance(value, JitFunction)}
    for callee_module in sorted(callee_modules - {module_name}):
        digest.update(_compute_source_digest(callee_module).encode())
    return digest.hexdigest()


@cache
def _compute_generator_digest() -> bytes:
    sources = (Path(__file__).with_name(name).read_bytes() for name in _CODE_GENERATOR_FILES)
    return hashlib.sha256(b"".join(sources)).digest()


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the CPU cache. An out-of-range `index` is safe."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        int32 = cgutils.int32_t
        emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, int32(0), int32(3), int32(1))
        return context.get_dummy_value()

    return types.void(array, types.intp), generate_code


@intrinsic
def trailing_zeros(typing_context: Any, value: Any) -> Any:
    """Return the number of trailing zero bits of the integer `value`, in its own type."""
    return value(value), lambda _, builder, __, arguments: builder.cttz(arguments[0], cgutils.false_bit)
