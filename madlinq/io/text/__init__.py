"""From the bytes of a text table to columns.

``lines`` cuts a file into pieces, and ``records`` has Arrow split them. From the first lines and
the caller's ``options``, ``sniffing`` and ``headers`` tell the ``dialect``, in which ``fields``
parses each piece.
"""
