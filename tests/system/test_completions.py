"""A completion's status matches what the peer has really done."""

import pytest

from testbed.links import CLIENT_IP, SERVER_IP, VETH, shm_pair, udp_pair
from testbed.puppet import RETRY_EXCEEDED, Puppet


def test_a_message_that_the_peer_has_consumed_succeeds_however_the_peer_leaves(pair):
    for how in ["kill"] if pair.link == "dpdk" else ["kill", "_exit", "exit"]:
        server, client = Puppet(pair.server), Puppet(pair.client)
        ours, theirs = client.connect(server)
        for _ in range(20):  # Earlier prompt answers must not change the outcome.
            assert client.ask("receive", ours) == server.ask("receive", theirs) == ["done"]
            assert client.ask("read", ours) == server.ask("read", theirs) == ["0"]
        assert server.ask("die-on", "receive", how) == ["waiting"]
        assert client.ask("send", ours) == ["0"]
        client.finish()


@pytest.mark.parametrize("flags", [[], ["--fault", "delay=100ms"]], ids=["prompt", "ack_held_up"])
@pytest.mark.parametrize("how", ["kill", "_exit"])
def test_on_shared_memory_so_does_a_write_that_the_peer_has_seen(sandbox, how, flags):
    pair = shm_pair(sandbox)
    client = Puppet(pair.client)
    for _ in range(3):
        server = Puppet(pair.server.with_flags(*flags))
        ours, _ = client.connect(server)
        assert server.ask("die-on", "write", how) == ["waiting"]
        assert client.write(ours) == 0


def test_a_running_peer_costs_no_retry_and_a_silent_one_does(pair):
    server, client = Puppet(pair.server), Puppet(pair.client)
    assert client.write(client.connect(server)[0]) == 0  # The link is up.
    ours, theirs = client.connect(server, timeout=1, retries=0)
    assert client.write(ours, 50) == 0
    assert client.ask("read", ours) == ["0"]
    assert server.ask("close", theirs) == ["done"]
    assert client.write(ours) == RETRY_EXCEEDED


@pytest.mark.parametrize("loss, most", [(0, 1.1), (1, 1.5)])
def test_a_long_read_puts_little_more_than_itself_on_the_wire(pair, loss, most):
    size, count = 8 << 20, 5
    pair.client = pair.client.with_flags("--fault", f"loss={loss}%")
    pair.run("ib_read_bw", "-F", "-p", "{port}", "-x", 1, "-u", 18, "-s", size, "-n", count)
    assert size * count < pair.server.counters()["links"][pair.link]["sent_bytes"] \
        < most * size * count


def test_old_and_new_qps_work_once_the_interface_is_made_again(sandbox):
    pair = udp_pair(sandbox)
    server, client = Puppet(pair.server), Puppet(pair.client)
    old, _ = client.connect(server)
    for _ in range(2):
        assert client.write(old) == 0
        pair.server.host.configure("ip", "link", "del", VETH)
        pair.server.host.configure("ip", "link", "add", VETH, "type", "veth",
                                   "peer", "name", VETH, "netns", pair.client.host.holder)
        for side, address in ((pair.server, SERVER_IP), (pair.client, CLIENT_IP)):
            side.host.configure("ip", "addr", "add", f"{address}/24", "dev", VETH)
            side.host.configure("ip", "link", "set", VETH, "mtu", 9000, "addrgenmode", "none", "up")
    assert client.write(old) == client.write(client.connect(server)[0]) == 0
