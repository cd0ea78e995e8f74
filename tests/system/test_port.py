"""The port follows its interface."""

import re

from testbed.links import VETH, udp_pair


def test_changes_of_the_interface_raise_their_events(sandbox):
    pair = udp_pair(sandbox)
    watcher = pair.server.start("ibv_asyncwatch")
    watcher.wait_for(lambda: "async event FD" in watcher.stdout, "the device is open")
    expected = []

    def expect(host, command, *events):
        host.configure("ip", *command.split())
        expected.extend(events)

        def seen():
            return re.findall(r"IBV_EVENT_(\w+) .*port 1", watcher.stdout)
        watcher.wait_for(lambda: len(seen()) >= len(expected), f"{events} are raised")
        assert seen() == expected

    expect(pair.server.host, f"addr add 198.18.1.1/24 dev {VETH}", "GID_CHANGE")
    expect(pair.client.host, f"link set {VETH} down", "PORT_ERR")
    assert "PORT_DOWN" in pair.server.start("ibv_devinfo").finish().stdout
    expect(pair.client.host, f"link set {VETH} up", "PORT_ACTIVE")
    expect(pair.server.host, f"addr del 198.18.1.1/24 dev {VETH}", "GID_CHANGE")


def test_a_running_program_sees_the_new_mtu_and_address(sandbox):
    side = udp_pair(sandbox).server
    job = side.start("bin/port_report")
    job.wait_for(lambda: job.stdout, "the first report")
    side.host.configure("ip", "link", "set", VETH, "mtu", 1500)
    side.host.configure("ip", "addr", "add", "198.18.1.1/24", "dev", VETH)
    job.process.stdin.close()
    assert job.finish().stdout.splitlines() == [
        "4096 fe80::1 ::ffff:198.18.0.1", "1024 fe80::1 ::ffff:198.18.0.1 ::ffff:198.18.1.1"]
