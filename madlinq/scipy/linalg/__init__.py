"""``scipy.linalg`` for lazy matrices, with SciPy's signatures, defaults and return values.

``overwrite_a`` lets ``cholesky``, ``cho_factor`` and ``lu`` reuse the memory of a persisted matrix.
No value ever changes. An option that cannot be served raises ``NotImplementedError``.
"""

from scipy.linalg import LinAlgError as LinAlgError
from scipy.linalg import LinAlgWarning as LinAlgWarning

from madlinq.linalg import solve_triangular as solve_triangular
from madlinq.scipy.linalg.basic import block_diag as block_diag
from madlinq.scipy.linalg.basic import det as det
from madlinq.scipy.linalg.basic import inv as inv
from madlinq.scipy.linalg.basic import lstsq as lstsq
from madlinq.scipy.linalg.basic import norm as norm
from madlinq.scipy.linalg.basic import solve as solve
from madlinq.scipy.linalg.factors import cho_factor as cho_factor
from madlinq.scipy.linalg.factors import cho_solve as cho_solve
from madlinq.scipy.linalg.factors import cholesky as cholesky
from madlinq.scipy.linalg.factors import lu as lu
from madlinq.scipy.linalg.factors import lu_factor as lu_factor
from madlinq.scipy.linalg.factors import lu_solve as lu_solve
from madlinq.scipy.linalg.factors import qr as qr
from madlinq.scipy.linalg.spectra import eigh as eigh
from madlinq.scipy.linalg.spectra import eigvalsh as eigvalsh
from madlinq.scipy.linalg.spectra import null_space as null_space
from madlinq.scipy.linalg.spectra import orth as orth
from madlinq.scipy.linalg.spectra import orthogonal_procrustes as orthogonal_procrustes
from madlinq.scipy.linalg.spectra import pinv as pinv
from madlinq.scipy.linalg.spectra import pinvh as pinvh
from madlinq.scipy.linalg.spectra import polar as polar
from madlinq.scipy.linalg.spectra import svd as svd
from madlinq.scipy.linalg.spectra import svdvals as svdvals
