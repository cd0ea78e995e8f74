"""Datagrams between two processes, and the IP header that they travel under."""

import ipaddress
import struct

import pytest

from testbed.links import PAIRS, VETH, udp_pair
from testbed.perftest import perftest


def header_seen(pair, gid_index, group="unicast"):
    server, client = pair.start("bin/datagram_echo", "{port}", gid_index, group)
    client.finish()
    return bytes.fromhex(server.finish().stdout)


def in_namespace(link, sandbox):
    """Shared memory gets a namespace too, so that no other process is in the group."""
    pair = PAIRS[link](sandbox)
    if link == "shm":
        pair.server.host = pair.client.host = sandbox.new_host()
    return pair


@pytest.mark.parametrize("group", ["unicast", "::ffff:239.1.2.3"])
@pytest.mark.parametrize("link", PAIRS)
def test_ipv4_keeps_its_class_and_hop_limit(sandbox, link, group):
    pair = in_namespace(link, sandbox)
    header = header_seen(pair, 1, group)[20:]
    assert (header[1], header[8]) == (0x68, 9)
    assert ipaddress.ip_address(header[16:]).is_multicast == (group != "unicast")
    assert pair.server.counters()["links"][link]["rcvd_pkts"] == 1


@pytest.mark.parametrize("group", ["unicast", "ff0e::1:2"])
@pytest.mark.parametrize("link", ["shm", "udp"])
def test_ipv6_keeps_its_flow_label_too(sandbox, link, group):
    pair = in_namespace(link, sandbox)
    header = header_seen(pair, 0, group)
    assert struct.unpack_from("!IHBB", header) == (0x66812345, 8 + 12 + 8 + 16 + 4, 17, 9)
    assert ipaddress.ip_address(header[24:]).is_multicast == (group != "unicast")
    assert pair.server.counters()["links"][link]["rcvd_pkts"] == 1


@pytest.mark.parametrize("gid_index, match", [(1, "ip dscp != 26"),
                                              (0, "ip6 dscp != 26"), (0, "ip6 flowlabel != 0")])
def test_a_connection_marks_every_packet_as_its_address_says(sandbox, gid_index, match):
    pair = udp_pair(sandbox)
    pair.server.host.configure("nft", f"""
        table netdev marks {{
            chain ingress {{
                type filter hook ingress device {VETH} priority 0;
                udp dport 4791 {match} drop;
            }}
        }}""")
    perftest(pair, "ib_write_bw", "-n", 50, "-x", gid_index, "--tclass", 26 << 2)
    assert pair.links_used() == {"udp"}


def test_two_processes_on_one_address_reach_each_other_without_the_network(sandbox):
    pair = udp_pair(sandbox)
    pair.client.host = pair.server.host
    server, client = pair.start("bin/datagram_echo", "{port}", 1, "unicast")
    assert client.finish().stderr == server.finish().stderr == ""
    assert pair.links_used() == {"shm"}
