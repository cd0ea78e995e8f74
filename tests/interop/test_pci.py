"""verbena in the guest drives an emulated NIC through DPDK, and its peer is on the host's tap."""

import itertools
import re
import shlex

import pytest

from testbed.links import finish_both

PCI_PORTS = itertools.count(21000)
NICS = {"e1000": 1, "virtio": 2}


@pytest.fixture(scope="module", autouse=True)
def prepared(guest):
    """Sets up hugepages and VFIO in the guest, with the steps that the manual gives for a real
    NIC."""
    guest.start("sh", "-ec", f"""
        {shlex.join(guest.modprobe)} vfio-pci vfio_iommu_type1
        echo 128 >/proc/sys/vm/nr_hugepages
        mkdir /dev/hugepages; mount -t hugetlbfs none /dev/hugepages; mount -t tmpfs none /run
        for slot in 11 12; do
            cd /sys/bus/pci/devices/0000:00:$slot.0
            [ ! -e driver ] || echo 0000:00:$slot.0 >driver/unbind
            echo vfio-pci >driver_override; echo 0000:00:$slot.0 >/sys/bus/pci/drivers_probe
        done""").finish()
    for number in NICS.values():
        guest.host.configure("ip", "link", "set", f"tap{number}", "mtu", 9000)


def on_nic(guest, number, *command):
    return guest.start("bin/verbena", "run", "--dpdk", f"00:{10 + number}.0",
                       "--addr", f"198.18.{number}.2/24", *command)


@pytest.mark.parametrize("nic", NICS)
@pytest.mark.parametrize("gid_index, mtu, path_mtu", [(0, 1500, 1024), (1, 9000, 4096)])
def test_every_byte_arrives(guest, host, nic, gid_index, mtu, path_mtu):
    port = next(PCI_PORTS)
    command = ["--", "bin/bytecheck", port, "RC", gid_index, 18, 128 << 10]
    server = host.start_as_admin("bin/verbena", "run", "--netdev", f"tap{NICS[nic]}", *command)
    server.wait_for_listener(port)
    client = on_nic(guest, NICS[nic], "--mtu", mtu, *command, guest.HOST_IP)
    assert f"up to MTU {path_mtu}" in finish_both(server, client)


def free_hugepages(guest):
    return int(re.search(r"HugePages_Free: +(\d+)",
                         guest.start("cat", "/proc/meminfo").finish().stdout)[1])


@pytest.mark.parametrize("nic", NICS)
def test_it_takes_hugepages_answers_ping_and_follows_its_cable(guest, host, nic):
    number, before = NICS[nic], free_hugepages(guest)
    watcher = on_nic(guest, number, "--", "sh", "-c", "echo $$; exec ibv_asyncwatch -d verbena0")
    watcher.wait_for_output("async event FD")
    try:
        assert free_hugepages(guest) < before
        host.configure("ping", "-c", 1, "-w", 60, f"198.18.{number}.2")
        for is_in, event in [(False, "PORT_ERR"), (True, "PORT_ACTIVE")]:
            guest.plug_cable(number, is_in)
            watcher.wait_for_output(event)
    finally:
        guest.start("sh", "-c", f"kill {watcher.stdout.split()[0]}").finish()
        watcher.wait()
    assert free_hugepages(guest) == before


def test_an_idle_port_waits_for_its_interrupt(guest, host):
    """Without it, the progress thread would wake up 33 times a second, and not only the 8 times
    that it checks the link. The emulated e1000 delivers no interrupt, so the tests above cover a
    port that goes on being polled."""
    number = NICS["virtio"]
    watcher = on_nic(guest, number, "--", "sh", "-c", "echo $$; exec ibv_asyncwatch -d verbena0")
    watcher.wait_for_output("async event FD")
    pid = watcher.stdout.split()[0]
    try:
        host.configure("ping", "-c", 3, "-i", 0.2, "-w", 60, f"198.18.{number}.2")
        counts = guest.start("sh", "-ec", f"""
            status=$(grep -l '^Name:.verbena$' /proc/{pid}/task/*/status)
            look() {{ cat /proc/uptime; grep ^voluntary $status; }}
            look; sleep 3; look""").finish().stdout
        (start, before), (end, after) = re.findall(r"([\d.]+) \S+\s+voluntary\S+\s+(\d+)", counts)
        assert (int(after) - int(before)) / (float(end) - float(start)) < 20
    finally:
        guest.start("sh", "-c", f"kill {pid}").finish()
        watcher.wait()
