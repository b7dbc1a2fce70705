from tests.killing import cluster, compute  # noqa: F401
