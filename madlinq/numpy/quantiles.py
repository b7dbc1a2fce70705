"""Quantiles and medians."""

__all__: list[str] = []
