"""Peers that are missing, silent, stopped or dead."""

import signal
import time

import pytest

from testbed.cm_peer import call, serve
from testbed.links import SERVER_IP, VETH, Side, one_host_pair, udp_pair


def drop_at_ingress(host, match):
    host.configure("nft", f"""
        table netdev loss {{
            chain ingress {{
                type filter hook ingress device {VETH} priority 0;
                udp dport 4791 {match} drop;
            }}
        }}""")


def test_no_listener_rejects_whether_or_not_the_host_runs_verbena(site):
    client = call(site.client)
    assert client.ask("connect", 1) == ["REJECTED"]
    serve(site.server, 2)
    assert client.ask("connect", 1, 2) == ["REJECTED", "ESTABLISHED"]


def test_no_route_is_an_address_error(site):
    job = site.client.start("rping", "-c", "-a", "198.19.0.1")
    assert job.wait() != 0
    assert "RDMA_CM_EVENT_ADDR_ERROR" in job.stderr
    assert ("pass --netdev" in job.stderr) == (site.link == "shm")


@pytest.mark.uninstrumented
@pytest.mark.slow
def test_a_silent_peer_is_unreachable(sandbox):
    pair = udp_pair(sandbox)
    drop_at_ingress(pair.server.host, "")
    assert call(pair.client).ask("connect", 1) == ["UNREACHABLE"]


@pytest.mark.uninstrumented
def test_a_connection_is_made_though_every_other_cm_message_is_lost(sandbox):
    pair = udp_pair(sandbox)
    for side in (pair.server, pair.client):
        drop_at_ingress(side.host, "@th,104,24 1 numgen inc mod 2 0")  # To QP 1.
    server, client = serve(pair.server, 1), call(pair.client)
    assert client.ask("connect", 1) == ["ESTABLISHED"]
    server.wait_for_output("ESTABLISHED")
    assert server.stdout.count("CONNECT_REQUEST") == 1
    assert client.ask("check", 1) == ["same"]


def test_without_netdev_a_listener_is_closed_to_the_network(sandbox):
    pair = udp_pair(sandbox)
    serve(pair.server, 1)
    serve(pair.server, 2, "127.0.0.1")
    serve(Side(pair.server.host, "private"), 3)
    assert call(pair.client).ask("connect", 1, 2, 3) == ["ESTABLISHED", "REJECTED", "REJECTED"]
    assert call(pair.server, "127.0.0.1").ask("connect", 1, 2, 3) == ["ESTABLISHED"] * 3


def test_a_wildcard_listener_hears_an_address_that_comes_later(sandbox):
    pair = udp_pair(sandbox)
    server = serve(pair.server, 1)
    pair.server.host.configure("ip", "addr", "add", "198.18.0.9/24", "dev", VETH)
    server.wait_for(lambda: "198.18.0.9" in pair.server.host.configure("ss", "-Huan"), "it binds")
    assert call(pair.client, "198.18.0.9").ask("connect", 1) == ["ESTABLISHED"]


def test_a_port_has_one_owner_and_is_free_when_that_dies(sandbox):
    pair = one_host_pair(sandbox)
    server, client = serve(pair.server, 1), call(pair.client)
    assert client.ask("connect", 1) == ["ESTABLISHED"]
    rival = pair.server.start("bin/cm_peer", "serve", SERVER_IP, 1)
    assert rival.wait() == 1 and "Cannot assign requested address" in rival.stderr

    server.kill()
    server = serve(pair.server, 1)
    assert client.ask("event") == ["DISCONNECTED"]
    assert client.ask("connect", 1) == ["ESTABLISHED"]
    client.kill()
    server.wait_for_output("DISCONNECTED")


def test_a_program_that_just_exits_disconnects(site):
    server = serve(site.server, 1)
    script = f"""
import ctypes, pyverbs.cm_enums as e
from pyverbs.cmid import CMID, AddrInfo
from pyverbs.qp import QPCap, QPInitAttr
id = CMID(AddrInfo(dst="{SERVER_IP}", dst_service="1", port_space=e.RDMA_PS_TCP),
          QPInitAttr(cap=QPCap()))
id.connect()
ctypes.CDLL(None).exit(0)
"""
    site.client.start("/usr/bin/python3", "-c", script).finish()
    server.wait_for_output("DISCONNECTED")


@pytest.mark.uninstrumented
@pytest.mark.slow
def test_connections_on_one_host_survive_a_stop_of_ten_seconds(sandbox):
    pair = one_host_pair(sandbox)
    server, connected, connecting = serve(pair.server, 1), call(pair.client), call(pair.client)
    assert connected.ask("connect", 1) == ["ESTABLISHED"]
    server.stop()
    check, attempt = connected.tell("check", 1), connecting.tell("connect", 1)
    time.sleep(10)  # The time is the input here. All retries would be spent after 4.3 s.
    server.process.send_signal(signal.SIGCONT)
    assert connected.answer(check) == ["same"], f"{connected}\n{server}"
    assert connecting.answer(attempt) == ["ESTABLISHED"]
