"""Stages: the loops that apply operations to all the tiles of matrices."""
