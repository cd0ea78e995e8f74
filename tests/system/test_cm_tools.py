"""Debian's programs that connect through librdmacm, unmodified and unprivileged."""

import random
import re

import pytest

from testbed.links import SERVER_IP, VETH, dpdk_pair, finish_both, udp_pair


def rping(pair, server_address=SERVER_IP, client_address=SERVER_IP):
    common = ["rping", "-C", 20, "-S", 9000, "-V", "-v", "-a"]
    server = pair.server.start(*common, server_address, "-s")
    server.wait_for_cm_listener()
    client = pair.client.start(*common, client_address, "-c")
    for job in (client, server):
        assert job.finish().stdout.count("ping data") == 20, job
    assert pair.links_used() == {pair.link}


def test_rping(site):
    rping(site)


def test_rping_over_ipv6(site):
    rping(site, "::", f"fe80::1%{VETH}")


def test_rping_over_dpdk(sandbox):
    rping(dpdk_pair(sandbox))


@pytest.mark.parametrize("server, client, says", [
    ("ucmatose -c 8", "ucmatose -c 8", "return status 0"),
    ("ucmatose -m", "ucmatose -m", "return status 0"),
    ("udaddy -c 4", "udaddy -c 4", "return status 0"),
    ("rdma_server", "rdma_client", "end 0"),
    ("rdma_xserver -c x", "rdma_xclient -c x", "end 0"),
    ("rstream -T v -S 70000 -C 20", "rstream -T v -S 70000 -C 20", "custom"),
    ("rstream -T v -T b -S 100 -C 20", "rstream -T v -T b -S 100 -C 20", "custom"),
    ("riostream -T v -S 70000 -C 20", "riostream -T v -S 70000 -C 20", "custom"),
])
def test_example(site, server, client, says):
    assert says in site.run_cm(server.split(), [*client.split(), "-s", SERVER_IP])
    assert site.links_used() == {site.link}


@pytest.mark.uninstrumented
def test_mckey(site):
    common = ["stdbuf", "-oL", "mckey", "-m", "239.1.1.1", "-b"]
    receiver = site.server.start(*common, SERVER_IP)
    receiver.wait_for_output("joined")
    finish_both(receiver, site.client.start(*common, site.client_ip, "-s"))
    assert site.server.counters()["links"][site.link]["rcvd_pkts"] == 10


def test_rcopy(site, sandbox):
    data = random.Random(1).randbytes(3_000_001)
    (sandbox.folder / "original").write_bytes(data)
    site.server.start("rcopy").wait_for_cm_listener()
    site.client.start("rcopy", "original", f"{SERVER_IP}:copy").finish()
    assert (sandbox.folder / "copy").read_bytes() == data
    assert site.client.counters()["links"][site.link]["sent_bytes"] > len(data)


@pytest.mark.uninstrumented
@pytest.mark.parametrize("measure", ["bw", "lat"])
@pytest.mark.parametrize("operation", ["send", "write", "read", "atomic"])
def test_perftest(site, operation, measure):
    command = [f"ib_{operation}_{measure}", "-R", "-F", "-n", 100]
    assert re.search(r"^ *\d+ +100 ", site.run_cm(command, [*command, SERVER_IP]), re.M)
    assert site.links_used() == {site.link}


@pytest.mark.uninstrumented
def test_qperf(site):
    server = site.server.start("qperf")
    server.wait_for_listener(19765)
    output = site.client.start("qperf", SERVER_IP, "-t", 1, "-cm1", "rc_bw", "rc_lat").finish()
    assert re.search(r"bw +=.*latency +=", output.stdout, re.S)
    assert site.client.counters()["links"][site.link]["sent_pkts"] > 0


@pytest.mark.uninstrumented
@pytest.mark.parametrize("verb", ["write", "read", "send"])
def test_fio(site, verb):
    common = ["fio", "--name=job", "--ioengine=rdma", "--port=8998", "--bs=64k", "--size=2m"]
    # fio allows no RNR retry, so its server must have a receive for each message beforehand.
    output = site.run_cm([*common, "--rw=read", "--iodepth=32"],
                         [*common, "--rw=write", f"--hostname={SERVER_IP}", f"--verb={verb}"])
    assert "err= 0" in output and "io=2048KiB" in output


@pytest.mark.uninstrumented
def test_tshark_decodes_our_cm_messages(sandbox):
    pair = udp_pair(sandbox)
    capture = pair.server.host.start_as_admin(
        "tshark", "-l", "-i", VETH, "-f", "udp", "-Y", "infiniband.mad && !_ws.malformed",
        "-T", "fields", "-e", "_ws.col.Info")

    def is_capturing():
        pair.client.start("rping", "-c", "-a", SERVER_IP).wait()
        return capture.stdout
    capture.wait_for(is_capturing, "the capture has begun")
    pair.run_cm(["ucmatose"], ["ucmatose", "-s", SERVER_IP])
    for message in ["ConnectReply", "ReadyToUse", "DisconnectRequest", "DisconnectReply"]:
        capture.wait_for_output(message)
