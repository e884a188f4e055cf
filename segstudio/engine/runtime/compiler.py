"""Compilation of a kernel to a self-contained object file.

numba optimises and generates machine code for every function that a kernel calls, and wraps each kernel twice. Here it
only translates functions to LLVM IR, which is optimised and compiled once for each kernel.
"""

import ast
import gc
from collections import namedtuple
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import binding as llvm
from numba.core import types
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.runtime import rtsys
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes
from numba.extending import intrinsic
from numba.np import linalg

from segstudio.engine.runtime.entry_point import create_entry_module
from segstudio.engine.runtime.kernel_cache import KernelObject, get_target_cpu
from segstudio.engine.runtime.signatures import Signature

_TARGET_OPTIONS = {
    "nopython": True,
    "error_model": "numpy",
    "_nrt": False,  # Without reference counting, slicing an array in a loop is free.
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_HELPER_PREFIX = "numba_"

_numba_functions: dict[Callable[..., Any], Any] = {}
_operator_signatures: dict[tuple[Any, ...], Any] = {}


class _Dispatcher(CPUDispatcher):
    """A dispatcher that does not compile its function again for each constant argument, or for int32 and int64."""

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        argument_types = (types.int64 if value == types.int32 else types.unliteral(value) for value in arguments)
        return super().get_call_template(tuple(argument_types), keywords)


class _Pipeline(CompilerBase):
    """numba's nopython pipeline without the passes for closures and array expressions, which kernels do not use."""

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [item for item in pipeline.passes if item[0] not in (InlineClosureLikes, NopythonRewrites)]
        pipeline.finalize()
        return [pipeline]


class _UnoptimisedLibrary(JITCodeLibrary):
    """A library that only links LLVM IR."""

    def add_linking_library(self, library: Any) -> None:
        if library is not rtsys.library:
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None: ...

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelCodegen(JITCPUCodegen):
    """A code generator for the CPU of `get_target_cpu`, whose libraries contain no machine code."""

    _library_class = _UnoptimisedLibrary

    def _get_host_cpu_name(self) -> str:
        return get_target_cpu()[0]

    def _get_host_cpu_features(self) -> str:
        return get_target_cpu()[1]

    def set_env(self, name: str, environment: Any) -> None: ...


def get_function_type(function: Callable[..., Any], options: dict[str, Any] | None) -> Any:
    """Return the numba type of `function` when compiled with `options`, or as an intrinsic if those are None."""
    if function not in _numba_functions:
        _numba_functions[function] = (
            intrinsic(function) if options is None else _Dispatcher(function, {}, _TARGET_OPTIONS | options, _Pipeline)
        )
        cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(_numba_functions[function])


def compile_object(
    function: Callable[..., Any], options: dict[str, Any], signature: Signature, symbol: str
) -> KernelObject:
    """Compile `function` for `signature`, to an object file that exports only the entry point `symbol`."""
    with global_compiler_lock, _pause_garbage_collection(), _cache_operator_typing(), _use_kernel_codegen() as codegen:
        dispatcher, argument_types = get_function_type(function, options).dispatcher, _convert_signature(signature)
        dispatcher.compile(argument_types)
        result = dispatcher.overloads[argument_types]
        module = llvm.parse_assembly(str(create_entry_module(result, symbol)))
        for library in (result.library, rtsys.library):
            module.link_in(library._get_module_for_linking(), preserve=True)
        for value in (*module.functions, *module.global_variables):
            if not value.is_declaration and value.name != symbol:
                value.linkage = "internal"
        _optimise_module(module, codegen)
        helper_names = [
            value.name.removeprefix(_HELPER_PREFIX)
            for value in module.functions
            if value.is_declaration and value.name.startswith(_HELPER_PREFIX)
        ]
        return KernelObject(codegen._tm.emit_object(module), helper_names)


def _optimise_module(module: Any, codegen: Any) -> None:
    pass_builder = codegen._pass_builder()
    pass_builder.getModulePassManager().run(module, pass_builder)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Disable the collector within the context. numba's many long-lived objects would trigger it repeatedly."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _cache_operator_typing() -> Iterator[None]:
    """Resolve each operator once for its operand types. numba tries every overload, and formats each mismatch.

    The caller holds the compiler lock, so other users of numba are unaffected.
    """
    resolve = types.BaseFunction.get_call_type

    def get_call_type(function_type: Any, context: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or getattr(function_type.typing_key, "__module__", None) != "_operator":
            return resolve(function_type, context, arguments, keywords)
        if (key := (function_type, *arguments)) not in _operator_signatures:
            _operator_signatures[key] = resolve(function_type, context, arguments, keywords)
        return _operator_signatures[key]

    types.BaseFunction.get_call_type = get_call_type
    try:
        yield
    finally:
        types.BaseFunction.get_call_type = resolve


@contextmanager
def _use_kernel_codegen() -> Iterator[Any]:
    """Replace numba's code generator. The caller holds the compiler lock, so other users of numba are unaffected."""
    context, codegen = cpu_target.target_context, _get_kernel_codegen()
    default_codegen, context._internal_codegen = context._internal_codegen, codegen
    try:
        yield codegen
    finally:
        context._internal_codegen = default_codegen


@cache
def _get_kernel_codegen() -> Any:
    """Return the code generator, after numba has compiled its own runtime with the default one."""
    # numba imports scipy.linalg only to test that it is installed, which it is.
    ensure_blas, linalg.ensure_blas = linalg.ensure_blas, lambda: None
    try:
        import numba.np.arraymath  # noqa: F401
    finally:
        linalg.ensure_blas = ensure_blas
    cpu_target.target_context.refresh()
    return _KernelCodegen("segstudio")


def _convert_signature(signature: Signature) -> tuple[Any, ...]:
    return tuple(map(_convert_type, signature))


def _convert_type(description: tuple[Any, ...]) -> Any:
    match description:
        case "array", dtype, ndim, layout, is_readonly, is_aligned:
            item_type = numba.from_dtype(np.dtype(dtype if dtype.isidentifier() else ast.literal_eval(dtype)))
            return types.Array(item_type, ndim, layout, is_readonly, aligned=is_aligned)
        case "scalar", dtype:
            return numba.from_dtype(np.dtype(dtype))
        case "tuple", signature:
            return types.BaseTuple.from_types(_convert_signature(signature))
        case "namedtuple", signature, name, fields:
            return types.BaseTuple.from_types(_convert_signature(signature), _get_tuple_class(name, fields))
    return types.none


_get_tuple_class = cache(namedtuple)
