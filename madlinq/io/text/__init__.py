"""From the bytes of a text table to columns.

``lines`` cuts a file into pieces. ``sniffing`` and ``headers`` tell its ``dialect`` from the first
lines, and ``fields`` parses each piece in that dialect.
"""
