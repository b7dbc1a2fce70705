"""The only use of ctypes: BLAS and LAPACK without the GIL, their threads, and the allocator."""
