"""SIMD vectors of float32 for numba kernels. Each element of a vector is called a lane.

numba vectorises only long loops, whereas sparse products and convolutions consist of many short ones. Arrays must be
C-contiguous, and indices are not checked. Vectors support `+`, `-` and `*`, with each other and with scalars.
"""

from typing import Any

from segstudio.engine.runtime.jit import cgutils, emit_call, inline, intrinsic, ir, types, vector_type

LANE_COUNT = 8
WIDE_LANE_COUNT = 16


def _emit_address(context: Any, builder: Any, signature: Any, arguments: Any, stride_type: Any) -> Any:
    """Emit the address of item `arguments[1]` of the array `arguments[0]`, viewed as items of `stride_type`."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, stride_type.as_pointer()), [arguments[1]])


def _define_load(result_type: Any, stride_type: Any, array: Any) -> Any:
    """Return the signature and code generator that load a `result_type`, with an index in units of `stride_type`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _emit_address(context, builder, signature, arguments, stride_type)
        return builder.load(builder.bitcast(address, context.get_value_type(result_type).as_pointer()), align=4)

    return result_type(array, types.intp), generate_code


@intrinsic
def load_vector(typing_context: Any, array: Any, row: Any) -> Any:
    """Return the vector at `row` of `array`, viewed as (N, 8)."""
    return _define_load(vector_type.VectorType(LANE_COUNT), vector_type.VectorType(LANE_COUNT).llvm_type, array)


@intrinsic
def load_wide_vector(typing_context: Any, array: Any, row: Any) -> Any:
    """Return the vector at `row` of `array`, viewed as (N, 16)."""
    return _define_load(
        vector_type.VectorType(WIDE_LANE_COUNT), vector_type.VectorType(WIDE_LANE_COUNT).llvm_type, array
    )


@intrinsic
def load_wide_vector_at(typing_context: Any, values: Any, index: Any) -> Any:
    """Return the vector of the 16 items that start at the flat `index` of `values`."""
    return _define_load(vector_type.VectorType(WIDE_LANE_COUNT), ir.FloatType(), values)


@intrinsic
def load_scalar(typing_context: Any, values: Any, index: Any) -> Any:
    """Return the scalar at the flat `index` of `values`."""
    return _define_load(types.float32, ir.FloatType(), values)


@intrinsic
def store_vector(typing_context: Any, array: Any, row: Any, vector: Any) -> Any:
    """Write `vector` to `row` of `array`, viewed as rows of the vector's width."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _emit_address(context, builder, signature, arguments, vector.llvm_type), align=4)
        return context.get_dummy_value()

    return types.void(array, types.intp, vector), generate_code


def _emit_lane_mask(builder: Any, count: Any) -> Any:
    """Emit a mask that is true in the first `count` of 16 lanes."""
    index_vector_type = ir.VectorType(count.type, WIDE_LANE_COUNT)
    return builder.icmp_signed(
        "<",
        index_vector_type(list(range(WIDE_LANE_COUNT))),
        vector_type.emit_broadcast(builder, count, index_vector_type),
    )


@intrinsic
def load_masked(typing_context: Any, values: Any, index: Any, count: Any) -> Any:
    """Return `count` items from the flat `index` of `values` in a 16-lane vector, whose other lanes are 0.

    Memory beyond those items is not read.
    """
    result_type = vector_type.VectorType(WIDE_LANE_COUNT)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _emit_address(context, builder, signature, arguments, ir.FloatType())
        operands = address, cgutils.int32_t(4), _emit_lane_mask(builder, arguments[2]), result_type.llvm_type(None)
        return emit_call(builder, f"llvm.masked.load.v{WIDE_LANE_COUNT}f32.p0", result_type.llvm_type, *operands)

    return result_type(values, types.intp, types.intp), generate_code


@intrinsic
def store_masked(typing_context: Any, values: Any, index: Any, count: Any, vector: Any) -> Any:
    """Write the first `count` of the 16 lanes of `vector` at the flat `index` of `values` (float32 or int32)."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_integer = values.dtype == types.int32
        stored = arguments[3]
        stored = builder.fptosi(stored, ir.VectorType(cgutils.int32_t, WIDE_LANE_COUNT)) if is_integer else stored
        address = _emit_address(context, builder, signature, arguments, stored.type.element)
        operands = stored, address, cgutils.int32_t(4), _emit_lane_mask(builder, arguments[2])
        emit_call(
            builder, f"llvm.masked.store.v{WIDE_LANE_COUNT}{'i' if is_integer else 'f'}32.p0", ir.VoidType(), *operands
        )
        return context.get_dummy_value()

    return types.void(values, types.intp, types.intp, vector), generate_code


@intrinsic
def zeros_like(typing_context: Any, vector: Any) -> Any:
    """Return a vector of zeros with the width of `vector`."""
    return vector(vector), lambda *_: vector.llvm_type(None)


@intrinsic
def where_less(typing_context: Any, first: Any, second: Any, if_true: Any, if_false: Any) -> Any:
    """Return `np.where(first < second, if_true, if_false)`, for vectors and scalars."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, *choices = vector_type.emit_operands(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    return (first if isinstance(first, vector_type.VectorType) else second)(
        first, second, if_true, if_false
    ), generate_code


@inline
def clamp_min(minimum: float, vector: Any) -> Any:
    """Return `vector` with every lane raised to at least `minimum`."""
    return where_less(minimum, vector, vector, minimum)


@intrinsic
def sum_lanes(typing_context: Any, vector: Any) -> Any:
    """Return the sum of the lanes of `vector`, added in an unspecified order."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{vector.llvm_type.count}f32"
        float_type = ir.FloatType()
        return emit_call(builder, name, float_type, float_type(-0.0), arguments[0], fastmath=("reassoc",))

    return types.float32(vector), generate_code
