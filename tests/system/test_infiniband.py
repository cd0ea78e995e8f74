"""--link-layer infiniband, with programs that address their peers by LID."""

import re

import pytest

from testbed.links import SERVER_IP, dpdk_pair, finish_both, one_host_pair, shm_pair
from testbed.perftest import perftest


def on_infiniband(pair):
    pair.server, pair.client = (side.with_flags("--link-layer", "InfiniBand")
                                for side in (pair.server, pair.client))
    return pair


def test_the_rules_for_the_grh_and_the_completion(sandbox):
    job = sandbox.run_verbena("run", "--link-layer=ib", "bin/verbs_tests",
                              "--gtest_filter=InfiniBand.*")
    assert "[  PASSED  ] 6 tests." in job.finish().stdout


@pytest.mark.parametrize("words", ["rc", "uc", "ud", "srq", "xsrq", "rc -g 0", "ud -g 0"])
def test_pingpong(site, words):
    service, *flags = words.split()
    output = on_infiniband(site).run(f"ibv_{service}_pingpong", "-p", "{port}", "-n", 50, *flags)
    assert ("success" if service == "xsrq" else "50 iters in") in output
    assert re.search(r"remote( address)?: +LID (0x)?0001", output)
    assert site.links_used() == {site.link}


def test_pingpong_over_dpdk(sandbox):
    pair = on_infiniband(dpdk_pair(sandbox))
    assert "50 iters in" in pair.run("ibv_ud_pingpong", "-p", "{port}", "-n", 50)
    assert pair.links_used() == {"dpdk"}


@pytest.mark.uninstrumented
@pytest.mark.parametrize("words", ["ib_write_bw", "ib_read_bw -c XRC", "ib_send_lat -c UD"])
def test_perftest(site, words):
    assert perftest(on_infiniband(site), *words.split(), "-n", 50).iterations == 50
    assert site.links_used() == {site.link}


@pytest.mark.uninstrumented
def test_qperf_without_the_connection_manager(site):
    server = on_infiniband(site).server.start("qperf")
    server.wait_for_listener(19765)
    client = site.client.start("qperf", SERVER_IP, "-t", 1, "rc_lat", "quit")
    assert re.search(r"latency += +[\d.]+ [num]s", finish_both(server, client))


def test_librdmacm(site):
    rping = ["rping", "-C", 5, "-V", "-v", "-a", SERVER_IP]
    assert on_infiniband(site).run_cm([*rping, "-s"], [*rping, "-c"]).count("ping data") == 5
    assert "return status 0" in site.run_cm(["udaddy"], ["udaddy", "-s", SERVER_IP])


@pytest.mark.uninstrumented
def test_the_tools_show_the_lids(sandbox):
    side = on_infiniband(one_host_pair(sandbox)).server
    output = side.start("sh", "-ec", "ibstat; rdma link").finish().stdout
    assert re.search(r"Base lid: 1\n.*SM lid: 1\n.*Link layer: InfiniBand", output, re.S)
    assert "subnet_prefix fe80:0000:0000:0000 lid 1 sm_lid 1 " in output


def test_without_the_flag_a_missing_grh_is_told_both_cures(sandbox):
    server, client = shm_pair(sandbox).start("ibv_rc_pingpong", "-p", "{port}")
    assert server.wait() != 0 and client.wait() != 0
    assert re.search("RoCE needs a GRH.*-g 1.*--link-layer infiniband", server.stderr)
