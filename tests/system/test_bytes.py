"""Every byte of every operation arrives, on each link and through loss."""

import pytest

from testbed.bytecheck import bytecheck
from testbed.links import VETH, force_segmentation, udp_pair, with_default_buffers


@pytest.mark.threaded
def test_every_byte_arrives(pair):
    assert "up to MTU 4096" in bytecheck(pair, largest=8 << 20)
    assert pair.links_used() == {pair.link}


@pytest.mark.parametrize("service", ["UC", "UD", "XRC"])
def test_every_byte_arrives_on_the_other_services(pair, service):
    # Nothing paces UC on a network, so a message must fit the receiver's socket buffer.
    largest = 64 << 10 if service == "UC" and pair.link == "udp" else 2 << 20
    assert "up to MTU 4096" in bytecheck(pair, largest, service=service)
    assert pair.links_used() == {pair.link}


@pytest.mark.parametrize("service", ["RC", "UC", "UD", "XRC"])
def test_every_byte_arrives_over_ipv6(sandbox, service):
    pair = udp_pair(sandbox, mtu=1500)
    assert "up to MTU 1024" in bytecheck(pair, gid_index=0, service=service,
                                         largest=32 << 10 if service == "UC" else 1 << 20)
    assert pair.links_used() == {"udp"}


@pytest.mark.uninstrumented
def test_every_byte_arrives_with_the_kernels_default_socket_buffers(sandbox):
    assert "up to MTU 1024" in bytecheck(with_default_buffers(udp_pair(sandbox, 1500)), 8 << 20)


@pytest.mark.parametrize("lost", ["packets", "batches"])
def test_every_byte_arrives_with_two_percent_lost(sandbox, lost):
    pair = udp_pair(sandbox)
    if lost == "packets":
        force_segmentation(pair)
    for side in (pair.server, pair.client):
        side.host.configure("nft", f"""
            table netdev loss {{
                chain ingress {{
                    type filter hook ingress device {VETH} priority 0;
                    udp dport 4791 numgen random mod 100 < 2 counter drop;
                }}
            }}""")

    bytecheck(pair, largest=8 << 20, ack_timeout=13)

    assert pair.client.counters()["transport"]["completer_retry_err"] > 0
    words = pair.server.host.configure("nft", "list", "ruleset").split()
    drops, size = (int(words[words.index(name) + 1]) for name in ("packets", "bytes"))
    largest_packet = 4200
    assert (size / drops > largest_packet) == (lost == "batches")
