"""What the UDP link puts on the wire, and what it does with what it finds there."""

import os
import re
import struct
import zlib
from collections import Counter

import pytest

from testbed.bytecheck import bytecheck
from testbed.cm_peer import serve
from testbed.links import CLIENT_IP, SERVER_IP, VETH, force_segmentation, udp_pair
from testbed.sandbox import MissingPrivilege

SEND = """
import socket, sys
with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
    sender.setsockopt(socket.IPPROTO_IP, 10, 2)  # Never fragment, as RoCEv2 asks.
    sender.bind(("", 50000))
    for payload in sys.argv[3:]:
        sender.sendto(bytes.fromhex(payload), (sys.argv[1], int(sys.argv[2])))
"""


def send_to_server(pair, port, *payloads):
    pair.client.host.start("python3", "-c", SEND, SERVER_IP, port,
                           *(payload.hex() for payload in payloads)).finish()


def icrc(ip_packet):
    """From the specification, with zlib's CRC. It shares nothing with the product's."""
    masked = bytearray(ip_packet)
    for index in (1, 8, 10, 11, 26, 27, 32):
        masked[index] = 0xff
    return struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked))


def with_icrc(packet):
    length = 8 + len(packet) + 4
    addresses = bytes(int(part) for part in f"{CLIENT_IP}.{SERVER_IP}".split("."))
    ip = struct.pack("!BBHHHBBH", 0x45, 0, 20 + length, 0, 0x4000, 64, 17, 0) + addresses
    return packet + icrc(ip + struct.pack("!HHHH", 50000, 4791, length, 0) + packet)


def frames_in(pcap):
    data, at = pcap.read_bytes(), 24
    while at + 16 <= len(data):
        (size,) = struct.unpack_from("=I", data, at + 8)
        yield data[at + 16:at + 16 + size]
        at += 16 + size


@pytest.mark.uninstrumented
def test_tshark_decodes_every_packet_that_we_count(sandbox):
    pair = udp_pair(sandbox)
    force_segmentation(pair)
    pcap = sandbox.folder / "traffic.pcap"
    capture = pair.server.host.start_as_admin("dumpcap", "-q", "-P", "-B", 64, "-i", VETH,
                                              "-f", "udp", "-w", pcap)

    def mark(text):
        def is_captured():
            send_to_server(pair, 9, text)
            return pcap.exists() and text in pcap.read_bytes()
        capture.wait_for(is_captured, "the capture has caught up")

    mark(b"the capture has begun")
    bytecheck(pair, largest=8193)
    mark(b"the capture is whole")
    capture.process.terminate()
    capture.wait()

    # Wireshark's heuristics would decode some random payloads as malformed packets of other kinds.
    decoded = sandbox.here.configure(
        "tshark", "-r", pcap, "--disable-protocol", "rpcordma", "--disable-heuristic",
        "eth_over_ib", "-Y", "infiniband.bth && !_ws.malformed", "-T", "fields", "-e", "ip.src")
    assert Counter(decoded.split()) == {
        SERVER_IP: pair.server.counters()["links"]["udp"]["sent_pkts"],
        CLIENT_IP: pair.client.counters()["links"]["udp"]["sent_pkts"]}

    packets = [frame[14:] for frame in frames_in(pcap) if frame[36:38] == struct.pack("!H", 4791)]
    assert any(packet[4:6] != b"\0\0" for packet in packets), "no batch was sent"
    assert all(packet[-4:] == icrc(packet[:-4]) for packet in packets)


def test_bad_packets_are_counted_and_the_connection_lives_on(sandbox):
    pair = udp_pair(sandbox)
    # The server has its socket once it is connected, and cannot finish while RoCEv2 is held up.
    pair.client.host.configure("nft", """
        table ip hold {
            chain output {
                type filter hook output priority 0;
                udp sport != 50000 udp dport 4791 drop;
            }
        }""")
    server, client = pair.start("ib_write_bw", "-F", "-p", "{port}", "-n", 5, "-s", 8, "-u", 18)
    server.wait_for(lambda: ":4791" in pair.server.host.configure("ss", "-Huan"), "port 4791 opens")

    send_only = struct.pack("!BBHII", 4, 0, 0xffff, 0x123456, 0)
    send_to_server(pair, 4791,
                   b"", send_only[:7],
                   with_icrc(b"\xff" + send_only[1:]),  # No such opcode.
                   with_icrc(b"\x0a" + send_only[1:]),  # A WRITE with no RETH.
                   send_only + b"\0\0\0\0",  # A wrong ICRC.
                   with_icrc(send_only))  # No such QP.
    pair.client.host.configure("nft", "flush", "ruleset")
    client.finish()
    server.finish()

    counters = pair.server.counters()
    assert counters["links"]["udp"]["malformed_pkts"] == 4
    assert counters["links"]["udp"]["icrc_err"] == 1
    assert counters["transport"]["stray_pkts"] == 1


@pytest.mark.uninstrumented
def test_a_uc_sender_receives_and_yields_between_its_posts(sandbox):
    """perftest posts all 128 messages before its first poll. Meanwhile, a peer that sent as much
    would overflow the socket's buffer, and a peer on the same core could not empty its own."""
    _, client = udp_pair(sandbox).start("strace", "-e", "sendmmsg,recvmmsg,recvmsg,sched_yield",
                                        "ib_write_bw", "-F", "-p", "{port}", "-c", "UC", "-n", 128)
    calls = " ".join(re.findall(r"^(send|recv)", client.finish().stderr, re.M))
    assert calls.count("send recv") >= 32
    assert "sched_yield" in client.stderr[:client.stderr.rindex("sendmmsg")]


@pytest.mark.uninstrumented
def test_root_gets_a_receive_buffer_beyond_the_hosts_limit(sandbox):
    if os.geteuid() != 0:
        raise MissingPrivilege("only root may exceed rmem_max")
    side = udp_pair(sandbox).server
    side.is_admin = True
    serve(side, 1)
    assert f"rb{128 << 20}," in side.host.configure("ss", "-Huam", "sport = :4791")
