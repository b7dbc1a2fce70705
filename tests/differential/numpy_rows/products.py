import numpy as np

from tests.differential import judges as j
from tests.differential.draws import ANY, SOLVABLE, TAME
from tests.differential.numpy_rows import rows

SUMS = (
    "ij,jk ij,kj->ki ij,ij->i ij,ij ij,ji-> ij->j ji ii ii->i i,i i,j ij,j i,ij,j ij,jk,ik->i "
    "ij,ik,i->jk ij,jk,kl ij,j->ij ...j,...j->... ij,kl->ik i,i,i ,ij"
)


def summed(d):
    text, lengths = d.pick(*SUMS.split()), {k: d.pick(d.side(), d.few()) for k in "ijkl"}
    terms = text.partition("->")[0].replace("...", "i").split(",")
    dtypes = d.pick(SOLVABLE, ["i1"], ["?"])
    return text, *(d.array([lengths[k] for k in x], dtypes, TAME) if x else 2 for x in terms)


def shaped(shapes, dtypes=SOLVABLE):
    def draw(d):
        sides = {"m": d.side(), "n": d.side(), "k": d.few(), "l": d.few()}
        terms = d.pick(*shapes.split()).split(",")
        return tuple(d.array(tuple(sides[k] for k in x), dtypes, TAME) for x in terms)

    return draw


def with_scalar(d):
    A, number = d.matrix(SOLVABLE, TAME), d.pick(2, np.float32(0.5), np.array(3))
    return d.pick((A, number), (number, A))


def as_list(f, *factors):
    return f(factors)


ROWS = {
    **rows("dot linalg.matmul", shaped("mn,nk mn,n m,mn m,m mn,kl"), j.rounded),
    **rows("inner", shaped("mn,kn mn,n m,m"), j.rounded),
    **rows("dot:scalar inner:scalar outer:scalar kron:scalar", with_scalar, j.last_bits),
    **rows("vdot", shaped("mn,mn m,m mk,km"), j.rounded),
    **rows("vecdot linalg.vecdot", shaped("mn,mn mn,n m,m"), j.rounded),
    **rows("outer", shaped("m,n kl,m", ANY), j.last_bits),
    **rows("linalg.outer", shaped("m,n"), j.last_bits),
    **rows("tensordot linalg.tensordot", shaped("mn,mn mk,km"), j.rounded),
    **rows(
        "tensordot:axes", shaped("mn,km mn,m"), j.rounded, call=lambda f, A, B: f(A, B, (0, -1))
    ),
    **rows("einsum", summed, j.rounded),
    **rows("kron", shaped("mn,kl kl,mn m,n m,kl mk,l", ANY), j.last_bits),
    **rows("linalg.multi_dot", shaped("mn,nk,km m,mn,nk,k mn,n"), j.rounded, call=as_list),
}
if hasattr(np, "matvec"):
    ROWS |= rows("matvec", shaped("mn,n mn,kn"), j.rounded)
    ROWS |= rows("vecmat", shaped("m,mn km,mn"), j.rounded)
