"""Kernels on CSR blocks, and the rule for when a block is stored as one."""
