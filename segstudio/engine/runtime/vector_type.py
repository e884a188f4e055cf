"""The numba type of the vectors of `simd.py`, and its operators."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable


class VectorType(types.Type):
    """A vector of `width` float32 lanes."""

    def __init__(self, width: int) -> None:
        self.llvm_type = ir.VectorType(ir.FloatType(), width)
        super().__init__(name=f"Lanes{width}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.llvm_type)


def emit_broadcast(builder: Any, value: Any, vector_type: Any) -> Any:
    """Emit a vector of `vector_type` with `value` in every lane."""
    first_lane = builder.insert_element(vector_type(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(cgutils.int32_t, vector_type.count)(None))


def emit_operands(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return `arguments` as vectors, broadcasting any scalars."""
    vector_type = signature.return_type.llvm_type
    return [
        value
        if isinstance(numba_type, VectorType)
        else emit_broadcast(builder, context.cast(builder, value, numba_type, types.float32), vector_type)
        for value, numba_type in zip(arguments, signature.args, strict=True)
    ]


def _register_operator(operation: Any, instruction: str) -> None:
    """Register the Python `operation` for vectors, implemented by the LLVM `instruction`."""

    @type_callable(operation)
    def _(context: Any) -> Any:
        return lambda first, second: next(
            (numba_type for numba_type in (first, second) if isinstance(numba_type, VectorType)), None
        )

    @lower_builtin(operation, VectorType, VectorType)
    @lower_builtin(operation, VectorType, types.Number)
    @lower_builtin(operation, types.Number, VectorType)
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = emit_operands(context, builder, signature, arguments)
        return getattr(builder, instruction)(*vectors, flags=("contract",))


for _operation, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul")):
    _register_operator(getattr(operator, _operation), _instruction)
    _register_operator(getattr(operator, f"i{_operation}"), _instruction)
# This module is imported during type inference, after numba has read its registries.
cpu_target.typing_context.refresh()
cpu_target.target_context.refresh()
