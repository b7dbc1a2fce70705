"""BLAS and LAPACK on dense blocks, and the products and solves that are built on them."""
