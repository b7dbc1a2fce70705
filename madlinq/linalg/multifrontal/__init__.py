"""The sparse direct solver: a multifrontal Cholesky or LU factorisation.

The client is sent the matrix's pattern (``survey``). It scales and matches (``matching``), orders
(``ordering``), finds the tree of dense fronts (``symbolic``) and cuts it into steps (``mapping``).
The nodes route the entries to those (``arrowheads``), and factor small subtrees whole
(``subtrees``) and large fronts tile by tile (``fronts``). ``solver`` drives both.
"""
