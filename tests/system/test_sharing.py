"""Many processes on one device, and the flags that keep them apart or give them more devices."""

import random
import re
import signal

import pytest

from testbed.cm_peer import call, serve, serve_all
from testbed.links import SERVER_IP, Side, dpdk_pair, one_host_pair, udp_pair


def expect_all(client, command, ports, answer):
    assert dict(zip(ports, client.ask(command, *ports))) == dict.fromkeys(ports, answer)


@pytest.mark.uninstrumented
@pytest.mark.slow
def test_256_processes_share_the_device_while_some_stop_die_and_start(site):
    servers = serve_all(site.server, range(1, 257))
    # Each connection has a completion channel of its own, which takes descriptors too.
    client = site.client.start("prlimit", "--nofile=4096", "bin/cm_peer", "call", SERVER_IP)
    expect_all(client, "connect", servers, "ESTABLISHED")
    expect_all(client, "check", servers, "same")

    ports = random.Random(1).sample(sorted(servers), 256)
    stopped, killed, left = ports[:100], ports[100:200], ports[200:]
    for port in stopped:
        servers[port].stop()
    for port in killed:
        servers[port].kill()
    expect_all(client, "check", left, "same")

    serve_all(site.server, killed[:20])
    expect_all(client, "connect", killed[:20], "ESTABLISHED")
    for port in stopped:
        servers[port].process.send_signal(signal.SIGCONT)
    expect_all(client, "check", stopped + killed[:20] + left, "same")
    assert [server.stderr for server in servers.values() if server.stderr] == []


def test_a_socket_that_has_moved_is_found_though_all_others_are_stopped(sandbox):
    pair = udp_pair(sandbox)
    servers = {port: serve(pair.server, port) for port in range(1, 9)}
    client = call(pair.client)
    expect_all(client, "connect", servers, "ESTABLISHED")
    for port in range(1, 8):
        servers[port].stop()
    for port in range(7, 0, -1):  # Each time, the last socket takes the dead one's place.
        servers[port].kill()
        assert client.ask("check", 8) == ["same"]


def test_a_packet_that_reaches_the_wrong_process_is_relayed(sandbox):
    pair = udp_pair(sandbox)
    pair.server.host.configure("ip", "link", "set", "lo", "down")  # So no probe can arrive.
    doomed = serve(pair.server, 9)
    serve(pair.server, 1)
    doomed.kill()  # The second socket moves into its index, and the next one gets the second's.
    first = pair.server.start("rping", "-s", "-a", SERVER_IP, "-C", 1)
    first.wait_for_cm_listener()
    client = call(pair.client)
    expect_all(client, "connect", [1] * 8, "ESTABLISHED")
    expect_all(client, "check", [1], "same")
    pair.client.start("rping", "-c", "-a", SERVER_IP, "-C", 1).finish()
    first.finish()
    assert pair.server.counters()["transport"]["relayed_pkts"] > 0


def in_fabric(side, name):
    return Side(side.host, side.name, [*side.flags, "--fabric", name])


def test_fabrics_have_their_own_ports_and_peers(sandbox):
    pair = one_host_pair(sandbox)
    one, other = in_fabric(pair.server, "job 1/a"), in_fabric(pair.server, "../job 1/b")
    serve_all(one, [1, 2])
    serve_all(other, [1, 3])
    assert call(in_fabric(pair.client, " job 1/a ")).ask("connect", 2, 3) == ["ESTABLISHED",
                                                                              "REJECTED"]
    assert call(pair.client).ask("connect", 1) == ["REJECTED"]


def test_a_second_fabric_on_a_network_address_is_told_so(sandbox):
    pair = udp_pair(sandbox)
    serve(pair.server, 1)
    job = in_fabric(pair.server, "other").start("bin/cm_peer", "serve", SERVER_IP, 2)
    assert job.wait() == 1
    assert "held by another user, fabric or container" in job.stderr
    assert call(pair.client).ask("connect", 1) == ["ESTABLISHED"]


def test_a_second_process_on_a_dpdk_port_is_told_so(sandbox):
    pair = dpdk_pair(sandbox)
    serve(pair.server, 1)
    second = pair.server.start("ibv_devinfo")
    assert second.wait() == 125
    assert "belongs to another process" in second.stderr
    assert call(pair.client).ask("connect", 1) == ["ESTABLISHED"]


def test_several_devices_differ_in_name_and_guid_and_reach_each_other(sandbox):
    side = Side(sandbox.new_host(), "side", ["--devices", " 3"])
    listed = dict(re.findall(r"(verbena\d+)\s+(\w+)", side.start("ibv_devices").finish().stdout))
    assert list(listed) == ["verbena0", "verbena1", "verbena2"]
    assert len(set(listed.values())) == 3
    queried = re.findall(r"node_guid:\s+(\S+)", side.start("ibv_devinfo").finish().stdout)
    assert [guid.replace(":", "") for guid in queried] == list(listed.values())

    server = side.start("ibv_rc_pingpong", "-g", 1, "-d", "verbena1")
    server.wait_for_listener(18515)
    side.start("ibv_rc_pingpong", "-g", 1, "-d", "verbena2", "127.0.0.1").finish()
    server.finish()
