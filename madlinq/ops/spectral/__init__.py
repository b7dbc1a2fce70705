"""The operations behind eigenvalues and singular values. Most work on panels.

A *panel* is a few whole columns of a matrix, as one block.
"""
