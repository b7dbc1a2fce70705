"""The operations behind LU: choosing pivots, and exchanging rows."""
