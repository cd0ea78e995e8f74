import pytest

from testbed.guest import Guest
from testbed.sandbox import Host, Sandbox

# By default QEMU's virtio bypasses the IOMMU, and so misreads the DMA addresses that DPDK gives it.
VIRTIO = "virtio-net-pci,host_mtu=9000,disable-legacy=on,iommu_platform=on"


@pytest.fixture(scope="session", params=["bookworm", "trixie"])
def guest(request):
    with Sandbox(request.config.getoption("--build").resolve()) as sandbox:
        yield Guest(sandbox, sandbox.build / "kernels" / request.param, more_nics=["e1000", VIRTIO])


@pytest.fixture
def host(guest):
    """The host's end of the guest's network. Jobs that start there end with each test."""
    with Sandbox(guest.host.sandbox.build) as sandbox:
        yield Host(sandbox, guest.host.enter)
