import numpy as np
import pytest

from infobits._jit.control_flow import MutableVariables, emit_range
from infobits._jit.launch import TileTable, compile_address_kernel, get_address, make_placeholder


def emit_weighted_sum(scalars, values, weights):
    total = MutableVariables(scalars)
    for row in emit_range(0, values.shape[1]):
        for column in emit_range(0, values.shape[2]):
            term = values.load_item([0, row, column]) * weights.load_item([0, row, column])
            total.set([total.get()[0] + term])
    return total.get()


@pytest.mark.parametrize("index", [np.s_[:], np.s_[:, ::-1], np.s_[:, 1::2, ::3]])
def test_tiles_of_placeholders_address_the_same_elements_as_those_of_arrays(index):
    rng = np.random.default_rng(0)
    values = rng.integers(99, size=(1, 9, 7), dtype=np.int32)[index]
    weights = rng.integers(99, size=(1, 1, values.shape[2])).astype(float)  # broadcasts
    kernel = compile_address_kernel(emit_weighted_sum, [values.dtype, weights.dtype], 1)
    first, second = (make_placeholder(x.shape, x.strides) for x in (values, weights))
    parts = [np.s_[:, :3], np.s_[:, 3:]]
    table = TileTable([[first[part], second] for part in parts])
    addresses = get_address(values), get_address(weights)
    assert addresses == (values.ctypes.data, weights.ctypes.data)
    actual = [kernel((tile, addresses, (0.5,))) for tile in table.tiles]
    assert actual == [(0.5 + (values[part] * weights).sum(),) for part in parts]
