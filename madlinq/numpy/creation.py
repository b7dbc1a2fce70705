"""New matrices: ranges, constants, and those shaped like another."""

__all__: list[str] = []
