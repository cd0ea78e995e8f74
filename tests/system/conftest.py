import pytest

from testbed.links import PAIRS, SITES


@pytest.fixture(params=PAIRS)
def pair(request, sandbox):
    """A server and a client, on each link in turn."""
    return PAIRS[request.param](sandbox)


@pytest.fixture(params=SITES)
def site(request, sandbox):
    """A server and a client in namespaces: first in one, and then in two."""
    return SITES[request.param](sandbox)
