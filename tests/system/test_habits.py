"""The process is the program's: it may exit, cancel, close and confine itself as it likes."""

import os
import signal

import pytest

from testbed.cm_peer import call, serve
from testbed.links import Side, one_host_pair, shm_pair, udp_pair
from testbed.puppet import RETRY_EXCEEDED, Puppet
from testbed.sandbox import NOBODY, MissingPrivilege

pytestmark = pytest.mark.uninstrumented


@pytest.mark.parametrize("activity", ["polling", "querying", "streaming"])
def test_exit_in_a_signal_handler_ends_the_process_and_writes_its_counters(pair, activity):
    for run in range(1, 2 if pair.link == "dpdk" else 6):
        job = pair.server.start("bin/habits", f"exit-while-{activity}").finish()
        assert pair.server.counters()["pid"] == job.process.pid, run


def test_nothing_lands_after_a_signal_handler_has_deregistered_the_memory(sandbox):
    for _ in range(20):
        sandbox.run_verbena("run", "--", "bin/habits", "deregister-while-streaming").finish()


def test_exit_in_a_signal_handler_disconnects(site):
    server = serve(site.server, 1)
    for run in range(1, 6):
        client = call(site.client)
        assert client.ask("connect", 1) + client.ask("poll") == ["ESTABLISHED", "polling"]
        client.process.send_signal(signal.SIGINT)
        client.finish()
        server.wait_for_output("DISCONNECTED", run)


@pytest.mark.parametrize("when", ["after-opening", "before-opening", "in-a-child"])
def test_after_pthread_exit_in_main_the_process_ends_with_its_last_thread(pair, when):
    job = pair.server.start("bin/habits", f"leave-main-{when}").finish()
    assert job.stdout == "the worker has finished\n"


@pytest.mark.parametrize("habit", ["close-stdio", "closefrom", "close-range", "close-by-syscall",
                                   "close-each", "reuse-low-numbers"])
def test_our_descriptors_stay_apart_from_the_programs(pair, habit):
    assert pair.server.start("bin/habits", habit).finish().stderr == ""


def test_connections_outlive_closefrom(pair):
    server, client = Puppet(pair.server), Puppet(pair.client)
    qp, _ = client.connect(server)
    assert client.write(qp) == 0
    if pair.link != "dpdk":  # DPDK opens those of a memif connection by itself, and later.
        assert server.ask("closefrom") == ["done"]
    assert client.ask("closefrom") == ["done"]
    assert client.write(qp, 100) == client.write(client.connect(server)[0]) == 0


def test_a_limit_on_the_size_of_files_kills_nobody(sandbox):
    job = sandbox.run_verbena("run", "--pcap", "cut.pcap", "--", "bin/habits", "limit-file-size")
    assert job.finish().stderr.count("`ulimit -f`") >= 2
    assert sandbox.here.start("tshark", "-r", "cut.pcap").finish().stdout.count("\n") > 5


def test_clearenv_keeps_the_settings(sandbox):
    side = shm_pair(sandbox).client.with_flags("--devices", "3")
    assert side.start("bin/habits", "clear-environment").finish().stdout == "3 devices\n"
    assert side.counters()["links"]["shm"]["sent_pkts"] > 0


@pytest.mark.parametrize("flags", [[], ["--check"], ["--pcap", "all.pcap", "--log", "info"],
                                   ["--fault", "loss=1%"]])
def test_verbs_run_on_a_small_stack_with_a_cancellation_pending(pair, flags):
    server, client = (Puppet(side.with_flags(*flags), is_constrained=True)
                      for side in (pair.server, pair.client))
    ours, theirs = client.connect(server)
    assert client.write(ours, 100) == 0
    assert server.ask("receive", theirs) == ["done"]
    assert client.ask("send", ours) == client.ask("read", ours) == ["0"]
    assert client.ask("connect", ours, "0/0/0/0/0", 14) == ["error", "22"]
    assert server.ask("close", theirs) == ["done"]
    client.finish()
    server.finish()


@pytest.mark.parametrize("flags", [[], ["--check", "--pcap", "all.pcap", "--log", "info"]])
@pytest.mark.parametrize("habit", ["connect", "fail"])
def test_so_do_the_connection_manager_and_the_reports_of_errors(site, habit, flags):
    job = site.server.with_flags(*flags).start("bin/habits", f"{habit}-on-a-small-stack").finish()
    assert ("has-dependents" in job.stderr) == (habit == "fail" and bool(flags))


@pytest.mark.parametrize("steps", [["setuid"], ["chroot"], ["chroot", "setuid"]], ids="+".join)
@pytest.mark.parametrize("make_pair", [one_host_pair, udp_pair])
def test_a_process_that_confines_itself_stays_in_its_fabric(sandbox, make_pair, steps):
    if os.geteuid() != 0:
        raise MissingPrivilege("only root can become another user")
    pair = make_pair(sandbox)
    host = Side(pair.server.host, "server", pair.server.flags, is_admin=True)
    (sandbox.folder / "jail").mkdir()
    daemon, member = Puppet(host), Puppet(host)
    peer = Puppet(pair.client) if pair.link == "udp" else member
    member.connect(peer)  # On a network, it now has the port that the two share.
    for step in steps:
        assert daemon.ask(step, NOBODY if step == "setuid" else "jail") == ["done"]

    for other in {member, peer}:
        ours, theirs = daemon.connect(other)
        assert daemon.write(ours, 20) == other.write(theirs, 20) == 0

    stranger = Puppet(Side(host.host, "stranger"))
    ours, theirs = daemon.connect(stranger, timeout=8, retries=0)
    assert daemon.write(ours) == stranger.write(theirs) == RETRY_EXCEEDED
    daemon.finish()
    member.finish()


@pytest.mark.parametrize("setting", [
    "LD_PRELOAD=libjemalloc.so.2:$LD_PRELOAD", "LD_PRELOAD=$LD_PRELOAD:libjemalloc.so.2",
    "LD_PRELOAD=$LD_PRELOAD:libjemalloc.so.2 MALLOC_CONF=retain:false,dirty_decay_ms:0",
    "VERBENA_CHECK=on"])
def test_memory_is_followed_under_other_allocators_and_the_checker(sandbox, setting):
    job = sandbox.run_verbena("run", "--", "sh", "-c",
                              f"{setting} bin/verbs_tests --gtest_filter='Mapping*:-*Ucx*'")
    assert "PASSED" in job.finish().stdout
    assert "cannot be preloaded" not in job.stderr
