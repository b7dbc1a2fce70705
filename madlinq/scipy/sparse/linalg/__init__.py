"""``scipy.sparse.linalg`` for lazy matrices."""

from madlinq.linalg.operators import LinearOperator as LinearOperator
from madlinq.scipy.sparse.linalg.direct import factorized as factorized
from madlinq.scipy.sparse.linalg.direct import splu as splu
from madlinq.scipy.sparse.linalg.direct import spsolve as spsolve
from madlinq.scipy.sparse.linalg.eigen import eigsh as eigsh
from madlinq.scipy.sparse.linalg.eigen import lobpcg as lobpcg
from madlinq.scipy.sparse.linalg.eigen import svds as svds
from madlinq.scipy.sparse.linalg.interface import aslinearoperator as aslinearoperator
from madlinq.scipy.sparse.linalg.interface import norm as norm
from madlinq.scipy.sparse.linalg.solvers import bicgstab as bicgstab
from madlinq.scipy.sparse.linalg.solvers import cg as cg
from madlinq.scipy.sparse.linalg.solvers import gmres as gmres
from madlinq.scipy.sparse.linalg.solvers import lsqr as lsqr
from madlinq.scipy.sparse.linalg.solvers import minres as minres
