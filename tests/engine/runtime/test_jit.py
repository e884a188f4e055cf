import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest

from segstudio.engine.runtime.jit import kernel
from tests.engine.runtime.raising_kernel import require_positive


class Buffers(NamedTuple):
    values: np.ndarray
    offset: float


@kernel
def return_value(value):
    return value


@kernel
def read_item(values, row, column=1):
    return values[row, column]


@kernel
def sum_fields(buffers, records):
    return buffers.values.reshape(-1)[3] + buffers.offset + records[1].weights[1]


@pytest.mark.parametrize(
    "value",
    [None, True, np.False_, -(2**63), np.int8(-3), np.uint32(2**32 - 1), np.uint64(2**64 - 1), 0.1, np.float32(0.1)],
)
def test_scalars_keep_their_values(value):
    expected = value.item() if isinstance(value, np.generic) else value
    assert (result := return_value(value), type(result)) == (expected, type(expected))


def test_tuples_keep_their_values_and_leak_no_reference():
    result = return_value((1, (2.5, False)))
    assert (result, sys.getrefcount(result[1])) == ((1, (2.5, False)), 2)


def test_each_layout_and_dtype_is_read_with_its_own_strides():
    values = np.arange(24.0).reshape(4, 6)
    for view in (values, values.T, values[::-1, ::2], values.astype(np.int16), np.broadcast_to(values[0], (3, 6))):
        assert (read_item(view, 2), read_item(view, column=2, row=1)) == (view[2, 1], view[1, 2])


def test_named_tuples_and_record_arrays_are_arguments():
    records = np.array([(0, (0, 0)), (1, (10, 20))], [("label", "i1"), ("weights", "f8", 2)])
    assert sum_fields(Buffers(np.arange(4.0).reshape(2, 2), 0.5), records) == 23.5


@pytest.mark.parametrize(
    ("value", "error_type"),
    [(2**63, OverflowError), ([1], TypeError), (np.zeros(1, np.dtype("f4").newbyteorder()), TypeError)],
)
def test_unsupported_argument_raises(value, error_type):
    with pytest.raises(error_type):
        return_value(value)


def test_exception_in_a_kernel_is_reported():
    assert require_positive(1) is None
    with pytest.raises(RuntimeError, match="require_positive"):
        require_positive(0)


def test_exception_in_a_cached_kernel_is_reported_without_numba():
    require_positive(1)
    script = (
        "import sys, pytest; from tests.engine.runtime.raising_kernel import require_positive;"
        "pytest.raises(RuntimeError, require_positive, 0); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[3])


def test_other_numba_functions_still_compile():
    return_value.compile_object((("scalar", "int64"),), "symbol")
    assert numba.njit(lambda value: max(value, 2))(1) == 2


def test_compiling_a_kernel_restores_the_operator_typing_of_numba():
    resolve = numba.types.BaseFunction.get_call_type
    read_item.compile_object((("array", "float32", 2, "C", False, True), *[("scalar", "int64")] * 2), "symbol")
    assert numba.types.BaseFunction.get_call_type is resolve
