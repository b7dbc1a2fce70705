import gc
import importlib.util

import numpy as np

from madlinq.backend import allocator

SHAPE = (700, 300)


def test_pages_are_reused_only_once_every_view_has_gone():
    gc.collect()  # Or the pages of older arrays could come free meanwhile.
    first = allocator.empty(SHAPE, float)
    first[:] = 1
    address, view = first.ctypes.data, first[3:].T
    del first
    second = allocator.empty(SHAPE, float)
    second[:] = 2
    assert second.ctypes.data != address and (view == 1).all()
    del view
    assert allocator.empty(SHAPE, float).ctypes.data == address


def test_a_copy_is_like_numpys():
    original = np.arange(np.prod(SHAPE)).reshape(SHAPE).T
    made = allocator.copy(original, complex)
    assert made.flags.c_contiguous and made.flags.writeable and made.dtype == complex
    assert (made == original).all() and not np.shares_memory(made, original)


def test_spares_stay_within_the_room_that_a_node_has_and_not_for_long():
    spec = importlib.util.find_spec("madlinq.backend.allocator")
    allocator, nbytes = importlib.util.module_from_spec(spec), 1 << 20
    spec.loader.exec_module(allocator)  # One of its own, which no client uses meanwhile.
    allocator._SPARE_S = 1e9
    allocator.keep_spares(8 * nbytes)
    made = [allocator.empty((nbytes,), "u1") for _ in range(12)]
    addresses = {x.ctypes.data for x in made}
    made.clear()
    assert len(allocator._spares) == 8
    made = [allocator.empty((nbytes,), "u1") for _ in range(3)]
    assert len(allocator._spares) == 5 and {x.ctypes.data for x in made} <= addresses
    made.append(allocator.empty((2 * nbytes,), "u1"))
    assert len(allocator._spares) == 3
    allocator.keep_spares(16 * nbytes)
    large = [allocator.empty((5 * nbytes,), "u1") for _ in range(2)]
    large.clear()
    made += [allocator.empty((nbytes,), "u1") for _ in range(5)]
    assert [len(pages) for pages in allocator._spares] == [5 * nbytes]
    allocator._SPARE_S = -1
    allocator.keep_spares(8 * nbytes)
    assert not allocator._spares
