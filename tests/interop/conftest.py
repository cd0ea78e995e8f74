from pathlib import Path

import pytest

from testbed.guest import Guest
from testbed.sandbox import Host, Sandbox


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default="build", help="the build folder to test")
    parser.addoption("--kernel", type=Path, help="where Debian's kernel package is unpacked")


@pytest.fixture(scope="session")
def guest(request):
    with Sandbox(request.config.getoption("--build").resolve()) as sandbox:
        yield Guest(sandbox, request.config.getoption("--kernel").resolve(),
                    more_nics=["e1000", "virtio-net-pci,host_mtu=9000"])


@pytest.fixture
def host(guest):
    """The guest's neighbour. Its jobs end with each test."""
    with Sandbox(guest.host.sandbox.build) as sandbox:
        yield Host(sandbox, guest.host.enter)
