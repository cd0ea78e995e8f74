import shutil
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--release", type=Path, action="append", default=[],
                     help="a folder, named for a release of rdma-core, where that is installed")


def pytest_generate_tests(metafunc):
    metafunc.parametrize("release", metafunc.config.getoption("--release"),
                         ids=lambda folder: folder.name)


@pytest.fixture
def sandbox(sandbox, release):
    """A sandbox that has a copy of the release in rdma-core/."""
    for part in ("bin", "lib"):
        shutil.copytree(release / part, sandbox.folder / "rdma-core" / part, symlinks=True)
    return sandbox
