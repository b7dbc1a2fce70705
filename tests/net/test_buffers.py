import gc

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
