import subprocess

import pytest

from testbed.sandbox import Sandbox


@pytest.fixture(scope="session")
def unpacked(request, tmp_path_factory):
    """The tarball's top folder."""
    folder = tmp_path_factory.mktemp("tarball")
    subprocess.run(["tar", "xf", request.config.getoption("--tarball"), "-C", folder], check=True)
    (top,) = folder.iterdir()
    return top


@pytest.fixture
def sandbox(unpacked):
    with Sandbox(unpacked) as box:
        yield box
