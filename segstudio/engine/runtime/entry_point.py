"""The LLVM IR of a kernel's entry point, which converts between Python objects and native values.

It reads arrays' fields directly, so it needs neither numba's runtime nor its dispatcher. The caller guarantees the
types of the arguments.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from segstudio.engine.runtime.jit import emit_call

_OBJECT = cgutils.voidptr_t
_NOT_IMPLEMENTED_CONSTANT = 4
_INT64 = ir.IntType(64)
_SIZES = cgutils.intp_t.as_pointer()
# The start of numpy's PyArrayObject: the object header, data, nd, dimensions and strides.
_ARRAY_OBJECT = ir.LiteralStructType(
    [ir.ArrayType(cgutils.int8_t, object.__basicsize__), cgutils.voidptr_t, cgutils.int32_t, _SIZES, _SIZES]
)


def create_entry_module(compile_result: Any, symbol: str) -> Any:
    """Return a module with `PyObject *symbol(PyObject *arguments)`, which calls `compile_result` without the GIL.

    That function returns NotImplemented if the kernel raises an exception.
    """
    context, descriptor = compile_result.target_context, compile_result.fndesc
    module = context.create_module(symbol)
    function = ir.Function(module, ir.FunctionType(_OBJECT, [_OBJECT]), symbol)
    builder = ir.IRBuilder(function.append_basic_block())
    arguments = _emit_unboxed_items(context, builder, descriptor.argtypes, function.args[0])
    with builder.if_then(cgutils.is_not_null(builder, emit_call(builder, "PyErr_Occurred", _OBJECT))):
        builder.ret(_OBJECT(None))  # An integer overflowed.
    thread_state = emit_call(builder, "PyEval_SaveThread", _OBJECT)
    callee = context.declare_function(module, descriptor)
    status, result = context.call_conv.call_function(
        builder, callee, descriptor.restype, descriptor.argtypes, arguments, attrs=("noinline",)
    )
    emit_call(builder, "PyEval_RestoreThread", ir.VoidType(), thread_state)
    with builder.if_then(status.is_error):
        # The caller raises. numba redefines symbols such as PyExc_RuntimeError, so their meaning depends on its import.
        builder.ret(emit_call(builder, "Py_GetConstant", _OBJECT, cgutils.int32_t(_NOT_IMPLEMENTED_CONSTANT)))
    builder.ret(_emit_boxed_value(context, builder, descriptor.restype, result))
    return module


def _emit_unboxed_items(context: Any, builder: Any, item_types: Any, items: Any) -> list[Any]:
    """Emit the native value of each item of the Python tuple `items`."""
    return [
        _emit_unboxed_value(
            context, builder, item_type, emit_call(builder, "PyTuple_GetItem", _OBJECT, items, cgutils.intp_t(index))
        )
        for index, item_type in enumerate(item_types)
    ]


def _emit_unboxed_value(context: Any, builder: Any, value_type: Any, value: Any) -> Any:
    match value_type:
        case types.Array():
            return _emit_unboxed_array(context, builder, value_type, value)
        case types.BaseTuple():
            return context.make_tuple(builder, value_type, _emit_unboxed_items(context, builder, value_type, value))
        case types.Boolean():
            return builder.trunc(emit_call(builder, "PyObject_IsTrue", cgutils.int32_t, value), cgutils.bool_t)
        case types.Integer():
            name = "PyLong_AsLongLong" if value_type.signed else "PyLong_AsUnsignedLongLongMask"
            return builder.trunc(emit_call(builder, name, _INT64, value), context.get_value_type(value_type))
        case types.Float():
            double = emit_call(builder, "PyFloat_AsDouble", ir.DoubleType(), value)
            return context.cast(builder, double, types.float64, value_type)
    return context.get_dummy_value()


def _emit_unboxed_array(context: Any, builder: Any, array_type: Any, value: Any) -> Any:
    fields = builder.bitcast(value, _ARRAY_OBJECT.as_pointer())
    data, shape, strides = (builder.load(cgutils.gep_inbounds(builder, fields, 0, index)) for index in (1, 3, 4))
    shape, strides = (
        [builder.load(cgutils.gep_inbounds(builder, sizes, axis)) for axis in range(array_type.ndim)]
        for sizes in (shape, strides)
    )
    array = context.make_array(array_type)(context, builder)
    item_size = context.get_abi_sizeof(context.get_data_type(array_type.dtype))
    data = builder.bitcast(data, array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=item_size, meminfo=None)
    return array._getvalue()


def _emit_boxed_value(context: Any, builder: Any, value_type: Any, value: Any) -> Any:
    """Emit a new reference to the Python object for `value`."""
    match value_type := types.unliteral(value_type):
        case types.NoneType():
            return emit_call(builder, "Py_GetConstant", _OBJECT, cgutils.int32_t(0))
        case types.Boolean():
            return emit_call(builder, "Py_GetConstant", _OBJECT, builder.select(value, *map(cgutils.int32_t, (2, 1))))
        case types.Integer(signed=True):
            return emit_call(builder, "PyLong_FromLongLong", _OBJECT, builder.sext(value, _INT64))
        case types.Integer():
            return emit_call(builder, "PyLong_FromUnsignedLongLong", _OBJECT, builder.zext(value, _INT64))
        case types.Float():
            double = context.cast(builder, value, value_type, types.float64)
            return emit_call(builder, "PyFloat_FromDouble", _OBJECT, double)
        case types.BaseAnonymousTuple():
            items = emit_call(builder, "PyTuple_New", _OBJECT, cgutils.intp_t(len(value_type)))
            for index, item_type in enumerate(value_type):
                item = _emit_boxed_value(context, builder, item_type, builder.extract_value(value, index))
                emit_call(builder, "PyTuple_SetItem", cgutils.int32_t, items, cgutils.intp_t(index), item)
            return items
    raise TypeError(f"A kernel cannot return {value_type} to Python.")
