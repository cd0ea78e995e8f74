"""Debian's own programs, unmodified and unprivileged."""

import re

import pytest

from testbed.links import shm_pair, udp_pair
from testbed.perftest import perftest


def test_ibv_devices_lists_the_device(sandbox):
    output = sandbox.run_verbena("run", "--", "ibv_devices").finish()
    assert re.search(r"^ +verbena0\s+[0-9a-f]{16}$", output.stdout, re.M)
    assert output.stderr == ""


def test_ibv_devinfo_shows_an_active_port_with_roce_v2_gids(sandbox):
    output = sandbox.run_verbena("run", "--", "ibv_devinfo", "-v").finish().stdout
    assert re.search(r"state:\s+PORT_ACTIVE", output)
    assert re.search(r"GID\[  0\]:\s+fe80:\S+, RoCE v2", output)
    assert re.search(r"GID\[  1\]:\s+::ffff:[\d.]+, RoCE v2", output)


@pytest.mark.parametrize("mtu, path_mtu", [(1500, 1024), (9000, 4096)])
def test_with_netdev_the_port_follows_the_interface(sandbox, mtu, path_mtu):
    output = udp_pair(sandbox, mtu).server.start("ibv_devinfo", "-v").finish().stdout
    assert re.search(rf"active_mtu:\s+{path_mtu} ", output)
    assert re.findall(r"GID\[.*\]:\s+(\S+),", output) == ["fe80::1", "::ffff:198.18.0.1"]


@pytest.mark.parametrize("make_pair", [shm_pair, udp_pair])
@pytest.mark.parametrize("flags", ["-g 0", "-g 1", "-g 1 -e"])
def test_rc_pingpong(sandbox, make_pair, flags):
    pair = make_pair(sandbox)
    assert "200 iters in" in pair.run("ibv_rc_pingpong", "-p", "{port}", "-n", 200, *flags.split())
    assert pair.links_used() == {pair.link}


@pytest.mark.parametrize("measure", ["bw", "lat"])
@pytest.mark.parametrize("operation", ["send", "write", "read", "atomic"])
def test_perftest(pair, operation, measure):
    result = perftest(pair, f"ib_{operation}_{measure}", "-n", 200)
    assert result.iterations == 200 and result.value > 0
    assert pair.links_used() == {pair.link}
    carried = pair.client.counters()["links"][pair.link]
    assert carried["sent_bytes"] + carried["rcvd_bytes"] >= 200 * result.size
