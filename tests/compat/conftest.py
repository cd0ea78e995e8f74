import shutil
from pathlib import Path

import pytest

from testbed.sandbox import Sandbox


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default="build", help="the build folder to test")
    parser.addoption("--release", type=Path, action="append", default=[],
                     help="a folder, named for a release of rdma-core, where that is installed")


def pytest_generate_tests(metafunc):
    metafunc.parametrize("release", metafunc.config.getoption("--release"),
                         ids=lambda folder: folder.name)


@pytest.fixture
def sandbox(request, release):
    """A sandbox that has a copy of the release in rdma-core/."""
    with Sandbox(request.config.getoption("--build").resolve()) as box:
        for part in ("bin", "lib"):
            shutil.copytree(release / part, box.folder / "rdma-core" / part, symlinks=True)
        yield box
