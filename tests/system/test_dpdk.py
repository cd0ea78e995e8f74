"""The DPDK link as a host among the kernel's: its drivers, its neighbours and its port."""

import os
import re
import socket
from pathlib import Path

import pytest

from testbed.bytecheck import bytecheck
from testbed.links import Side, dpdk_pair, udp_pair
from testbed.puppet import Puppet
from testbed.sandbox import MissingPrivilege

WIRE = "wire0"
OURS = ["198.18.1.1", "2001:2::1"]


def lay_wire(one, other, name=WIRE, mtu=1500):
    """DPDK takes one frame at a time, so the kernel must cut up its batches."""
    one.configure("ip", "link", "add", name, "type", "veth", "peer", "name", name,
                  "netns", other.holder)
    for host in (one, other):
        host.configure("ip", "link", "set", name, "mtu", mtu, "addrgenmode", "none", "up")
        host.configure("ethtool", "-K", name, "tx-udp-segmentation", "off", "gso", "off")


def give_addresses(host, interface, network, number):
    for address in (f"198.18.{network + 1}.{number}/24", f"2001:2:{network}::{number}/64",
                    f"fe80::{number}/64"):
        host.configure("ip", "addr", "add", address, "dev", interface,
                       *(["nodad"] if ":" in address else []))


def on_dpdk(host, *flags, driver="af_packet", options="", number=1):
    if driver == "af_xdp" and os.geteuid() != 0:
        raise MissingPrivilege("only root may load an XDP program")
    return Side(host, f"dpdk{number}",
                ["--dpdk", f"net_{driver},iface={WIRE}{options}",
                 "--addr", f"198.18.1.{number}/24, 2001:2::{number}/64", *flags], is_admin=True)


def beside_the_kernel(sandbox, *flags, mtu=1500, **port):
    """The server is on DPDK, and the client on the kernel's sockets. TCP takes another veth."""
    pair = udp_pair(sandbox)
    lay_wire(pair.server.host, pair.client.host, mtu=mtu)
    give_addresses(pair.client.host, WIRE, 0, 2)
    pair.server = on_dpdk(pair.server.host, *flags, **port)
    pair.client.flags = ["--netdev", WIRE]
    return pair


@pytest.mark.parametrize("driver, gid_index", [("af_packet", 0), ("af_packet", 1),
                                               ("af_xdp", 1), ("af_xdp", 2)])
def test_every_byte_arrives_from_the_kernels_stack(sandbox, driver, gid_index):
    pair = beside_the_kernel(sandbox, driver=driver)
    assert "up to MTU 1024" in bytecheck(pair, 1 << 20, gid_index)
    assert pair.links_used() == {"dpdk", "udp"}


def test_every_byte_arrives_on_four_queues_that_the_kernel_fills_by_a_hash(sandbox):
    pair = beside_the_kernel(sandbox, "--dpdk-queues", "4", options=",qpairs=4")
    assert bytecheck(pair, 10_000, service="RC,RC,RC,RC").count("up to MTU 1024") == 4


def test_jumbo_frames(sandbox):
    pair = beside_the_kernel(sandbox, "--mtu", "9000", mtu=9000,
                             options=",framesz=8192,blocksz=8192")
    assert "up to MTU 4096" in bytecheck(pair, 256 << 10)


def test_an_mtu_that_the_port_cannot_carry_is_refused(sandbox):
    job = beside_the_kernel(sandbox, "--mtu", "9000").server.start("true")
    assert job.wait() == 125
    assert re.search(r"--mtu 9000: .* carries at most \d+; .* raise its framesz", job.stderr)


def test_it_answers_ping(sandbox):
    pair = beside_the_kernel(sandbox)
    Puppet(pair.server).ask("heap")
    for address in OURS:
        output = pair.client.host.configure("ping", "-c", 1, "-w", 60, "-s", 1001, address)
        assert f"1009 bytes from {address}" in output and "wrong" not in output


@pytest.mark.parametrize("gid_index", [1, 2])
def test_a_gateway_leads_to_another_network(sandbox, gid_index):
    pair, router = udp_pair(sandbox), sandbox.new_host()
    router.configure("sh", "-c", "cd /proc/sys/net; echo 1 | tee ipv[46]/conf/all/forwarding")
    for network, (host, wire) in enumerate([(pair.server.host, WIRE), (pair.client.host, "far0")]):
        lay_wire(host, router, wire)
        give_addresses(router, wire, network, 9)
    give_addresses(pair.client.host, "far0", 1, 2)
    pair.client.host.configure("ip", "route", "add", "198.18.1.0/24", "via", "198.18.2.9")
    pair.client.host.configure("ip", "route", "add", "2001:2::/64", "via", "2001:2:1::9")
    pair.server = on_dpdk(pair.server.host, "--gateway", "198.18.1.9,fe80::9")
    pair.client.flags = ["--netdev", "far0"]
    assert "up to MTU 1024" in bytecheck(pair, 64 << 10, gid_index)


def test_every_byte_arrives_in_a_vlan(sandbox):
    pair = udp_pair(sandbox)
    lay_wire(pair.server.host, pair.client.host)
    pair.server.host.configure("nft", f"""
        table netdev tags {{
            chain ingress {{
                type filter hook ingress device {WIRE} priority 0;
                vlan id 5 counter;
            }}
        }}""")
    pair.server = on_dpdk(pair.server.host, "--vlan", "5")
    pair.client = on_dpdk(pair.client.host, "--vlan", "5", number=2)
    assert "up to MTU 1024" in bytecheck(pair, 64 << 10)
    tagged = re.search(r"packets (\d+)", pair.server.host.configure("nft", "list", "ruleset"))
    assert int(tagged[1]) > pair.server.counters()["links"]["dpdk"]["rcvd_pkts"] > 0


def test_link_events_become_port_events(sandbox):
    pair = beside_the_kernel(sandbox)
    watcher = pair.server.start("ibv_asyncwatch")
    watcher.wait_for_output("async event FD")
    for state, event in [("down", "PORT_ERR"), ("up", "PORT_ACTIVE")]:
        pair.client.host.configure("ip", "link", "set", WIRE, state)
        watcher.wait_for_output(event)
    assert re.findall(r"IBV_EVENT_(\w+)", watcher.stdout) == ["PORT_ERR", "PORT_ACTIVE"]


@pytest.mark.parametrize("service", ["RC", "UC"])
def test_a_full_transmit_ring_loses_nothing(sandbox, service):
    pair = dpdk_pair(sandbox, ",bsize=4352,rsize=3")
    assert "up to MTU 4096" in bytecheck(pair, 256 << 10, service=service)
    assert pair.server.counters()["transport"]["out_of_seq_request"] == 0


@pytest.mark.parametrize("is_killed", [True, False])
def test_a_memif_client_finds_a_restarted_server(sandbox, is_killed):
    pair = dpdk_pair(sandbox)
    server, client = Puppet(pair.server), Puppet(pair.client)
    for _ in range(3):
        assert client.write(client.connect(server)[0], count=20) == 0
        if is_killed:
            server.job.process.kill()
            server.job.wait()
        else:
            server.finish()
        assert (sandbox.folder / "memif.sock").exists() == is_killed
        server = Puppet(pair.server)


def test_a_memif_server_leaves_a_path_that_is_in_use(sandbox):
    path, side = sandbox.folder / "memif.sock", dpdk_pair(sandbox).server
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(path))
        listener.listen()
        assert side.start("true").wait() == 125
        assert path.is_socket()
    path.unlink()
    path.write_text("no socket")
    assert side.start("true").wait() == 125
    assert path.read_text() == "no socket"


def test_a_polling_thread_has_its_core_and_the_program_keeps_its_own(sandbox):
    pair = dpdk_pair(sandbox)
    core = str(max(os.sched_getaffinity(0)))
    server, client = Puppet(pair.server.with_flags("--dpdk-poll", core)), Puppet(pair.client)
    assert client.write(client.connect(server)[0], count=20) == 0

    def field(task, name):
        return re.search(rf"^{name}:\s+(\S+)", Path(task, "status").read_text(), re.M)[1]
    tasks = {field(task, "Name"): task for task in Path(f"/proc/{server.pid}/task").iterdir()}
    assert field(tasks["verbena"], "Cpus_allowed_list") == core
    assert field(tasks["puppet"], "Cpus_allowed") == field("/proc/self", "Cpus_allowed")


def test_a_core_that_does_not_exist_is_refused(sandbox):
    job = dpdk_pair(sandbox).server.with_flags("--dpdk-poll", "1023").start("true")
    assert job.wait() == 125
    assert "core 1023 does not exist" in job.stderr
