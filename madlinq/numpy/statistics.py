"""Means, variances and covariances."""

__all__: list[str] = []
