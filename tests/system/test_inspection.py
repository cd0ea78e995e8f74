"""ls, stat and top, on programs that are running."""

import json
import os
import re
import shutil
from xml.etree import ElementTree

import pytest

from testbed.links import PAIRS, shm_pair
from testbed.puppet import Puppet

MESSAGE = 64 << 10


def show(sandbox, *words):
    return sandbox.run_verbena(*words).finish().stdout


def ask(sandbox, command, *pids):
    return json.loads(show(sandbox, command, "--json", *pids))["processes"]


def connected_puppets(pair):
    client, server = Puppet(pair.client), Puppet(pair.server)
    return client, server, client.connect(server)[0]


@pytest.mark.threaded
@pytest.mark.parametrize("link", ["shm", "udp"])
def test_all_three_show_a_perftest_that_is_running(sandbox, link):
    server, client = PAIRS[link](sandbox).start("ib_write_bw", "-F", "-p", "{port}", "-D", 3600)
    pids = [client.process.pid, server.process.pid]

    def has_sent():
        return any(process["pid"] == pids[0] and process.get("qps") and
                   process["qps"][0]["rcvd_pkts"] for process in ask(sandbox, "stat"))
    client.wait_for(has_sent, "an ACK has come")

    tree = show(sandbox, "ls")
    for pid in pids:
        assert re.search(rf"^{pid} ib_write_bw\n├─ PD 0 .*\n│  ├─ QP \w+  RC, RT[RS], "
                         rf"peer \w+ at \S+ by {link}, sends \d+/\d+", tree, re.M), tree
    assert re.search(rf"^  link {link} +[1-9]\d* +[1-9]", show(sandbox, "stat", *pids), re.M)

    def shows_a_rate():
        table = show(sandbox, "top", "--interval", "100 ms", "--count=1", pids[0])
        return re.search(r"sent_bytes/s.*^  QP \w+ +[\d.]+k? +[\d.]+[MG] ", table, re.M | re.S)
    client.wait_for(shows_a_rate, "top shows megabytes a second")


def test_the_byte_counts_agree_with_what_was_sent(sandbox, pair):
    client, server, qp = connected_puppets(pair)
    assert client.write(qp, 50) == 0
    sender, receiver = ask(sandbox, "stat", client.pid, server.pid)
    (sent,), (received,) = sender["qps"], receiver["qps"]

    # A busy machine may cause probes, each of which retransmits a full packet.
    assert sent["sent_pkts"] - sent["retransmitted_pkts"] > 0
    packet_size = sent["sent_payload_bytes"] // sent["sent_pkts"]
    assert sent["sent_payload_bytes"] == 50 * MESSAGE + sent["retransmitted_pkts"] * packet_size
    assert received["rcvd_payload_bytes"] == (
        50 * MESSAGE + received["duplicate_request"] * packet_size)
    headers = sender["links"][pair.link]["sent_bytes"] - sent["sent_payload_bytes"]
    assert 12 * sent["sent_pkts"] + 16 * 50 <= headers <= 28 * sent["sent_pkts"]


def test_loss_shows_on_the_link_and_in_the_qp_that_it_strikes(sandbox):
    pair = shm_pair(sandbox)
    pair.client = pair.client.with_flags("--fault", "loss=10%,seed=1")
    client, server, qp = connected_puppets(pair)
    client.connect(server)
    assert client.write(qp, 20) == 0
    (process,) = ask(sandbox, "stat", client.pid)
    busy, idle = (counters["retransmitted_pkts"] for counters in process["qps"])
    assert idle == 0 < busy == process["transport"]["retransmitted_pkts"]
    table = show(sandbox, "stat", client.pid)
    assert re.search(r"link shm .* injected_loss [1-9].*\n.* retransmitted_pkts [1-9]", table)


def test_every_reference_has_a_holder(sandbox):
    client, server, qp = connected_puppets(shm_pair(sandbox))
    assert client.write(qp) == 0
    ours, theirs = ({one["kind"]: one for one in process["objects"]}
                    for process in ask(sandbox, "ls", client.pid, server.pid))
    for one in ours.values():
        assert one["references"] == len(one["holders"]), one
    assert ours["PD"]["holders"] == [ours["QP"]["id"], ours["MR"]["id"]]
    assert ours["MR"]["holders"] == ["the key cache of lane 0"]
    assert ours["QP"]["holders"] == ["the program", "its tasks in lane 0"]
    assert ours["QP"]["peer"]["qpn"] == theirs["QP"]["qpn"]

    picture = show(sandbox, "ls", "--dot", client.pid, server.pid)
    assert picture.count("style=dashed") == 1
    assert f'"{client.pid} {ours["QP"]["id"]}" -> "{client.pid} CQ 0";' in picture


def test_a_process_name_stays_text(sandbox):
    name = b'a"\\N&lt;\n\x1b[2J\xff'
    program = sandbox.folder / os.fsdecode(name)
    shutil.copy(sandbox.folder / "bin/puppet", program)
    job = sandbox.run_verbena("run", program)
    job.wait_for_output("ready\n")
    pid = job.process.pid

    shown = rf'{pid} a\"\\N&lt;\n\x1b[2J\xff'
    assert show(sandbox, "ls", pid).splitlines()[0] == shown
    assert show(sandbox, "stat", pid).splitlines()[1].startswith(shown)
    assert ask(sandbox, "ls", pid)[0]["name"] == name.decode(errors="replace")
    (sandbox.folder / "picture.dot").write_text(show(sandbox, "ls", "--dot", pid))
    picture = ElementTree.fromstring(sandbox.here.configure("dot", "-Tsvg", "picture.dot"))
    assert shown in [text.text for text in picture.iterfind(".//{*}text")]


def test_a_stopped_process_is_listed_as_such(sandbox):
    client, _, _ = connected_puppets(shm_pair(sandbox))
    client.job.stop()
    assert f"{client.pid} puppet\n└─ process {client.pid} is stopped" in show(sandbox, "ls")


@pytest.mark.parametrize("words, cause", [
    (["ls", "ib_write_bw"], '"ib_write_bw" is not a PID'),
    (["ls", "--json", "--dot"], "excludes"),
    (["stat", "4194304"], "there is no process 4194304"),
    (["stat", "--jsno"], "the nearest is --json"),
    (["top", "--interval", "fast"], "--interval takes a time"),
    (["top", "--count", "0"], "--count takes a whole number"),
])
def test_a_wrong_word_is_named(sandbox, words, cause):
    job = sandbox.run_verbena(*words)
    assert job.wait() == 125 and cause in job.stderr
