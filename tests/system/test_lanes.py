"""Several threads, each on its own lane, over one network link."""

import pytest

from testbed.bytecheck import bytecheck
from testbed.links import VETH, dpdk_pair, force_segmentation, udp_pair

LINKS = {"udp": udp_pair,
         "four_queues": lambda sandbox: dpdk_pair(sandbox).with_flags("--dpdk-queues", "4"),
         "one_queue": dpdk_pair}


@pytest.mark.threaded
@pytest.mark.parametrize("link", LINKS)
def test_every_byte_of_four_threads_arrives_under_faults(sandbox, link):
    pair = LINKS[link](sandbox)
    pair.client = pair.client.with_flags("--fault", "loss=2%,reorder=2%,dup=2%,corrupt=1%")
    output = bytecheck(pair, largest=20_000, service="RC,RC,XRC,RC")
    assert output.count("up to MTU 4096") == 4
    assert pair.links_used() == {pair.link}
    assert pair.server.counters()["links"][pair.link]["icrc_err"] > 0


@pytest.mark.parametrize("link", LINKS)
def test_unreliable_services_lose_nothing_between_lanes(sandbox, link):
    pair = LINKS[link](sandbox)
    assert bytecheck(pair, largest=20_000, service="UC,UC,UD,UC").count("up to MTU 4096") == 4
    assert pair.server.counters()["transport"]["relayed_pkts"] == 0


@pytest.mark.uninstrumented
def test_an_interface_that_merges_packets_mixes_no_lanes(sandbox):
    pair = udp_pair(sandbox)
    force_segmentation(pair)
    for side in (pair.server, pair.client):
        side.host.configure("ethtool", "-K", VETH, "gro", "on", "tso", "off")
        # The interface then waits for more packets, as a NIC does before it interrupts.
        side.host.configure("unshare", "--mount", "sh", "-c", "mount -t sysfs none /sys && "
                            f"echo 100000 >/sys/class/net/{VETH}/gro_flush_timeout")
    assert float(pair.run("bin/request_response", "verbs", 32, 1, "{port}")) > 0
    assert pair.server.counters()["transport"]["relayed_pkts"] == 0


def test_a_port_with_too_few_queues_says_so(sandbox):
    side = udp_pair(sandbox).server
    side.flags = ["--dpdk", f"net_af_packet,iface={VETH}", "--addr", "198.18.0.9/24",
                  "--dpdk-queues", "2"]
    side.is_admin = True
    job = side.start("true")
    assert job.wait() == 125
    assert "--dpdk-queues 2: this net_af_packet port has only 1" in job.stderr
