"""Scalar operations for kernels, which LLVM compiles to faster code than the equivalent Python."""

from typing import Any

from segstudio.engine.runtime.jit import cgutils, emit_call, intrinsic, types


@intrinsic
def widen_range(typing_context: Any, minimum: Any, maximum: Any, value: Any) -> Any:
    """Return `min(minimum, value), max(maximum, value)` for float64 values that are not NaN.

    A loop that calls this is vectorised, unlike one with comparisons or the built-in functions.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *bounds, value = arguments
        results = [
            emit_call(builder, name, value.type, bound, value, fastmath=("nnan", "nsz"))
            for name, bound in zip(("llvm.minnum.f64", "llvm.maxnum.f64"), bounds, strict=True)
        ]
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(types.float64, 2)(types.float64, types.float64, types.float64), generate_code


@intrinsic
def copy_array(typing_context: Any, source: Any, target: Any) -> Any:
    """Copy the contiguous array `source` to the start of `target`, which must be as long and have the same dtype."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, target = (
            context.make_array(array_type)(context, builder, array)
            for array_type, array in zip(signature.args, arguments, strict=True)
        )
        cgutils.raw_memcpy(builder, target.data, source.data, source.nitems, source.itemsize)
        return context.get_dummy_value()

    return (types.void(source, target), generate_code) if source.layout == target.layout == "C" else None
