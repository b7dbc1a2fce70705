"""The operations behind QR: Householder reflectors, made and applied a tile at a time."""
