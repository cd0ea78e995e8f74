"""Debian's own programs, unmodified and unprivileged."""

import re

import pytest

from testbed.links import PAIRS, shm_pair, udp_pair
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


@pytest.mark.parametrize("command", [
    "uc", "ud", "srq", "xsrq", "uc -e", "ud -e", "srq -e", "xsrq -e",
    "rc -N", "rc -o", "rc -o -O -P", "rc -t", "rc -j"])
def test_pingpong(pair, command):
    service, *flags = command.split()
    output = pair.run(f"ibv_{service}_pingpong", "-p", "{port}", "-g", 1, "-n", 200, *flags)
    assert ("success" if service == "xsrq" else "200 iters in") in output
    assert pair.links_used() == {pair.link}


def variants():
    """Each flag with every tool that takes it, on each link."""
    operations = {"-c UC": "send write", "-c UD": "send", "--use-srq": "send",
                  "-e": "send read atomic", "-a": "send write read"}
    for flag in ["-c UC", "-c UD", "-c XRC", "--use-srq", "-e", "-b", "-q 64", "-a", "--ipv6"]:
        for operation in operations.get(flag, "send write read atomic").split():
            for measure in ["bw"] if flag in ("-b", "-q 64") else ["bw", "lat"]:
                links = ["shm", "udp"] if flag == "--ipv6" else PAIRS
                # These servers wait for every message, and a network may drop one. And perftest
                # spends half a second on each size of a latency run, to read the processor's speed.
                if (flag, measure) in [("-c UC", "bw"), ("-c UD", "bw"), ("-a", "lat")]:
                    links = ["shm"]
                yield from ((link, f"ib_{operation}_{measure} {flag}") for link in links)


@pytest.mark.uninstrumented
@pytest.mark.parametrize("link, command", variants())
@pytest.mark.slow
def test_perftest_variant(sandbox, link, command):
    tool, *flags = command.split()
    pair = PAIRS[link](sandbox)
    assert perftest(pair, tool, "-n", 6 if "-a" in flags else 50, *flags).value > 0
    assert pair.links_used() == {link}


@pytest.mark.parametrize("flags", ["-c UD -s 64", "-c UD -e", "-c UD -b", "-c UD --use-srq",
                                   "-c UC -s 64", "-c UC -s 16384 -e", "-c UC -s 4096 -q 4"])
def test_a_fast_sender_loses_no_unreliable_message_on_shared_memory(sandbox, flags):
    pair = shm_pair(sandbox)
    assert perftest(pair, "ib_send_bw", "-n", 20_000, *flags.split()).iterations >= 20_000
    assert pair.server.counters()["transport"]["no_receive_pkts"] == 0
