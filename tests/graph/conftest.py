import pytest

from tests.graph.samples import FORMS
from tests.killing import cluster, compute  # noqa: F401


@pytest.fixture(params=FORMS)
def form(request):
    """Makes a Matrix of a sparse array, in each of the ways that one may be stored."""
    return FORMS[request.param]
