"""--pcap, as Wireshark reads it."""

from collections import Counter

import pytest

from testbed.bytecheck import bytecheck
from testbed.links import SERVER_IP, one_host_pair


def capturing(pair):
    pair.server, pair.client = (side.with_flags("--pcap", "both.pcap")
                                for side in (pair.server, pair.client))
    return pair


def decode(sandbox, *fields, where="infiniband.bth"):
    """Wireshark's heuristics would decode some random payloads as other protocols."""
    output = sandbox.here.configure(
        "tshark", "-r", "both.pcap", "--disable-protocol", "rpcordma", "--disable-heuristic",
        "eth_over_ib", "-Y", f"{where} && !_ws.malformed", "-T", "fields",
        *(word for field in fields for word in ("-e", field)))
    return [tuple(line.split("\t")) for line in output.splitlines()]


def mac_of(pid):
    return (b"\2\0" + pid.to_bytes(4, "big")).hex(":")


def test_two_processes_share_a_file_that_holds_every_packet_of_each(sandbox, pair):
    bytecheck(capturing(pair), largest=8193)
    peer, expected = "06:00:00:00:00:00", {}
    for counters in (pair.server.counters(), pair.client.counters()):
        link, ours = counters["links"][pair.link], mac_of(counters["pid"])
        expected |= {(ours, peer): link["sent_pkts"], (peer, ours): link["rcvd_pkts"]}
    assert Counter(decode(sandbox, "eth.src", "eth.dst")) == expected


def test_connection_messages_and_addresses_are_there_on_shared_memory(sandbox):
    rping = ["rping", "-C", 1, "-a", SERVER_IP]
    capturing(one_host_pair(sandbox)).run_cm([*rping, "-s"], [*rping, "-c"])
    rows = decode(sandbox, "ip.src", "ip.dst", "infiniband.mad.attributeid")
    assert {row[:2] for row in rows} == {(SERVER_IP, SERVER_IP)}
    request, reply, ready, data = "0x0010", "0x0013", "0x0014", ""
    assert {request, reply, ready, data} <= {row[2] for row in rows}


@pytest.mark.threaded
def test_a_packet_within_a_process_appears_once_and_a_later_run_adds_to_the_file(sandbox):
    for _ in range(2):
        sandbox.run_verbena("run", "--pcap", "both.pcap", "bin/mistakes", "none").finish()
    write_only, acknowledge = ("10",), ("17",)
    assert decode(sandbox, "infiniband.bth.opcode") == [write_only, acknowledge] * 2


def test_a_file_that_is_no_capture_is_left_alone(sandbox):
    notes = sandbox.folder / "notes"
    notes.write_text("These are somebody's only notes.")
    notes.chmod(0o666)
    job = sandbox.run_verbena("run", "--pcap", notes, "true")
    assert job.wait() == 125 and "is not a verbena capture" in job.stderr
    assert notes.read_text() == "These are somebody's only notes."
