"""--fault and `verbena inject`, on every link."""

import errno
import os
import re
import signal

import pytest

from testbed.bytecheck import bytecheck
from testbed.links import shm_pair, udp_pair
from testbed.puppet import RETRY_EXCEEDED, Puppet

KINDS = ["loss", "reorder", "dup", "corrupt", "delay"]


def test_checked_transfers_complete_under_every_fault(pair):
    pair.client = pair.client.with_flags(
        "--fault", "loss=10%,reorder=5%,dup=5%", "--fault", "corrupt=1%,delay=20us,seed=7")
    assert "up to MTU 4096" in bytecheck(pair, largest=5000)
    link = pair.client.counters()["links"][pair.link]
    assert all(link[f"injected_{kind}"] > 0 for kind in KINDS)
    struck = link["injected_delay"] + link["injected_loss"]
    assert 0.08 < link["injected_loss"] / struck < 0.12

    # A network link transmits a corrupt packet, for the peer's ICRC to catch.
    server = pair.server.counters()
    assert (server["links"][pair.link]["icrc_err"] > 0) == (pair.link != "shm")
    assert server["links"][pair.link]["injected_loss"] == 0
    assert server["transport"]["recovered_pkts"] > 0


@pytest.mark.threaded
def test_a_packet_between_a_processs_own_qps_is_struck_once(sandbox):
    side = shm_pair(sandbox).client.with_flags("--fault", "loss=10%")
    puppet = Puppet(side)
    assert puppet.write(puppet.connect(puppet)[0], count=300) == 0
    puppet.finish()
    link = side.counters()["links"]["shm"]
    assert 0.08 < link["injected_loss"] / link["sent_pkts"] < 0.12
    assert link["injected_loss"] + link["rcvd_pkts"] <= link["sent_pkts"]


def test_total_loss_at_the_receiver_ends_in_the_retry_error(pair):
    server = Puppet(pair.server.with_flags("--fault", "loss=100%"))
    client = Puppet(pair.client)
    assert client.write(client.connect(server, timeout=10)[0]) == RETRY_EXCEEDED


def test_connecting_through_the_cm_survives_faults(site):
    site.client = site.client.with_flags("--fault", "dup=30%,reorder=30%,delay=1ms")
    common = ["rping", "-C", 20, "-V", "-v", "-a", site.server_ip]
    assert site.run_cm([*common, "-s"], [*common, "-c"]).count("ping data") == 20


def test_marked_packets_draw_cnps_and_the_sender_heeds_them(sandbox):
    pair = udp_pair(sandbox)
    # As a switch does, it marks only ECN-capable packets.
    pair.server.host.configure("nft", """
        table ip congestion {
            chain input { type filter hook prerouting priority 0; ip ecn ect0 ip ecn set ce; }
        }""")
    server, client = Puppet(pair.server), Puppet(pair.client)
    assert client.write(client.connect(server)[0], count=50) == 0
    client.finish()
    server.finish()
    marked = pair.server.counters()["transport"]
    assert marked["np_ecn_marked_roce_packets"] >= 50 * 16
    assert 0 < pair.client.counters()["transport"]["rp_cnp_handled"] <= marked["np_cnp_sent"]


def failures_in(sandbox, test, faults, *flags):
    side = shm_pair(sandbox).client.with_flags(*flags, "--fault", ",".join(faults))
    job = side.start("bin/verbs_tests", f"--gtest_filter=UnderFaults.{test}").finish()
    failures = re.findall(r"^(\w+) fails with (\d+)$", job.stdout, re.MULTILINE)
    return {verb: int(code) for verb, code in failures}, side.counters(), job.stderr


@pytest.mark.parametrize("flags", [[], ["--check"]])
def test_each_verb_can_be_made_to_fail(sandbox, flags):
    refusal = sandbox.run_verbena("run", "--fault", "verb=?", "true")
    assert refusal.wait() == 125
    verbs = refusal.stderr.split("choose from ")[1].strip().split(", ")
    verbs.remove("query_port_speed")  # Debian's rdma-core does not have it yet.
    failures, counters, said = failures_in(
        sandbox, "EachVerb*", [f"verb={verb}:nth=1:errno=EXDEV" for verb in verbs], *flags)
    assert failures == dict.fromkeys(verbs, errno.EXDEV)
    assert counters["injected_verb_failures"] == len(verbs) - 1  # The device was not open at first.
    assert "verbena: --fault: call 1 of reg_mr fails with EXDEV\n" in said


def test_the_extended_verbs_count_as_the_plain_ones(sandbox):
    faults = ["verb=post_send:nth=1", "verb=poll_cq:nth=1"]
    failures, _, _ = failures_in(sandbox, "*Extended*", faults)
    assert failures == {"post_send": errno.ENOMEM, "poll_cq": errno.EIO}


@pytest.mark.parametrize("setting, failed", [(":nth=3", [3]), ("", [1, 2, 3, 4])])
def test_only_the_chosen_calls_fail(sandbox, setting, failed):
    puppet = Puppet(shm_pair(sandbox).client.with_flags("--fault", f"verb=create_qp{setting}"))
    assert [call for call in (1, 2, 3, 4) if puppet.ask("open")[0] == "error"] == failed


def test_a_port_that_is_down_is_silent_both_ways(pair):
    server, client = Puppet(pair.server), Puppet(pair.client)
    inward, outward = client.connect(server, timeout=10)[0], server.connect(client, timeout=10)[0]
    patient = client.connect(server)[0]
    assert client.write(patient) == 0

    # From another network namespace, if the link has any.
    pair.server.host.sandbox.run_verbena("inject", server.pid, "port-down").finish()
    assert client.write(inward) == server.write(outward) == RETRY_EXCEEDED
    client.start_writing(patient, count=1)
    pair.server.host.sandbox.run_verbena("inject", server.pid, "port-up").finish()
    assert client.outcome().status == 0


def refusal_of(sandbox, *words):
    job = sandbox.run_verbena("inject", *words)
    assert job.wait() == 125
    return job.stderr


def test_inject_names_the_cause_of_a_refusal(sandbox):
    assert "the nearest is qp-fatal" in refusal_of(sandbox, 1, "qpfatal")
    assert '"qp-fatal" is not a PID' in refusal_of(sandbox, "qp-fatal", 1)
    assert "EVENT is required" in refusal_of(sandbox, 1)
    assert "only for qp-fatal and cq-error" in refusal_of(sandbox, 1, "port-up", "--qp", 2)
    assert "there is no process" in refusal_of(sandbox, 2**31 - 1, "port-up")
    shell = sandbox.here.start("sh", "-c", "echo up; read _")
    shell.wait_for_output("up")
    refusal = refusal_of(sandbox, shell.process.pid, "port-up")
    assert "does not have verbena's device open" in refusal


@pytest.mark.uninstrumented
def test_a_stopped_process_is_not_struck_later(sandbox):
    puppet = Puppet(shm_pair(sandbox).client)
    qp = puppet.connect(puppet)[0]
    puppet.job.stop()
    assert "does not answer" in refusal_of(sandbox, puppet.pid, "qp-fatal")
    os.kill(puppet.pid, signal.SIGCONT)
    sandbox.run_verbena("inject", puppet.pid, "port-up").finish()
    assert puppet.write(qp) == 0
