"""Peers that die, processors that are too few, and resources that run out."""

import errno
import os
import random
import resource
import statistics
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from testbed.jobs import wait_until
from testbed.links import PAIRS, one_host_pair, udp_pair
from testbed.perftest import perftest
from testbed.puppet import RETRY_EXCEEDED, Puppet
from testbed.sandbox import NOBODY

pytestmark = pytest.mark.uninstrumented


def holdings(puppet):
    """Its descriptors, and its mappings of rings."""
    folder = Path(f"/proc/{puppet.pid}")
    return len(os.listdir(folder / "fd")), (folder / "maps").read_text().count("verbena-ring")


def files_of(host):
    user = NOBODY if os.geteuid() == 0 else 0  # As its processes see it.
    return list(Path("/dev/shm").glob(
        f"verbena-{user}-{os.stat(f'/proc/{host.holder}/ns/net').st_ino}"))


@pytest.mark.parametrize("make_pair", [one_host_pair, udp_pair])
@pytest.mark.slow
def test_fifty_peers_are_killed_and_leave_nothing_behind(sandbox, make_pair):
    pair = make_pair(sandbox)
    chance = random.Random(1)
    # glibc counts the freed blocks in a thread's cache as allocated.
    uncached = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    survivor = Puppet(pair.server, lambda *words: pair.server.start(*words, env=uncached))
    timeout = 15  # Shorter timeouts are raised to this.
    retry_time = 4.096e-6 * 2**timeout
    outcomes = []

    def outlive_a_peer():
        if chance.random() < 0.2:  # One that dies as it starts.
            early = Puppet(pair.client)
            time.sleep(chance.uniform(0, 0.02))
            early.job.kill()
        peer = Puppet(pair.client)
        proof = survivor.connect(peer)[0]
        assert survivor.write(proof) == 0
        ours, theirs = survivor.connect(peer, timeout, retries=0)
        if chance.random() < 0.5:
            peer.start_writing(theirs)
        survivor.start_writing(ours)
        time.sleep(chance.uniform(0, 0.01))
        peer.job.kill()
        outcomes.append(survivor.outcome())
        for qp in (proof, ours):
            survivor.ask("close", qp)

    first = Puppet(pair.client)
    survivor.ask("close", survivor.connect(first)[0])
    first.finish()
    wait_until(lambda: holdings(survivor)[1] == 0, "the first ring has gone")
    before = holdings(survivor)
    heaps = []
    for _ in range(50):
        outlive_a_peer()
        wait_until(lambda: all(map(int.__le__, holdings(survivor), before)),
                   f"it holds only {before} again")
        heaps.append(int(survivor.ask("heap")[0]))
    assert {outcome.status for outcome in outcomes} == {RETRY_EXCEEDED}
    # The specification lets a timeout run four times as long. A busy machine may delay a few more.
    assert statistics.median(outcome.silence for outcome in outcomes) < 4 * retry_time
    # A buffer may grow now and then, but a leak would show after each peer.
    assert statistics.median(after - before for before, after in zip(heaps, heaps[1:])) <= 0

    survivor.finish()
    assert files_of(pair.server.host) == files_of(pair.client.host) == []


def test_a_dpdk_server_takes_a_new_peer_after_one_is_killed(sandbox):
    pair = PAIRS["dpdk"](sandbox)
    survivor = Puppet(pair.server)
    for _ in range(2):
        peer = Puppet(pair.client)
        assert survivor.write(survivor.connect(peer)[0]) == 0
        survivor.start_writing(survivor.connect(peer, timeout=10)[0])
        peer.job.kill()
        assert survivor.outcome().status == RETRY_EXCEEDED


@pytest.mark.parametrize("make_pair", [one_host_pair, udp_pair])
def test_sixteen_busy_processes_exhaust_no_retry_count_and_none_starves(sandbox, make_pair):
    pair = make_pair(sandbox)
    receiver = Puppet(pair.server)
    senders = [Puppet(pair.client) for _ in range(16)]
    qps = [sender.connect(receiver, timeout=14)[0] for sender in senders]
    for sender, qp in zip(senders, qps):
        sender.start_writing(qp, count=500)
    outcomes = [sender.outcome() for sender in senders]
    assert {(outcome.status, outcome.successes) for outcome in outcomes} == {(0, 500)}


@pytest.mark.parametrize("tool", ["ib_write_bw", "ib_read_bw"])
@pytest.mark.slow
def test_five_hundred_qps_do_not_overrun_one_socket(sandbox, tool):
    pair = udp_pair(sandbox)
    assert perftest(pair, tool, "-q", 500, "-n", 5, "-N").iterations == 2500
    assert pair.client.counters()["transport"]["retry_exceeded_err"] == 0


@pytest.mark.parametrize("link", ["shm", "udp"])
def test_an_idle_process_is_not_woken_at_all(sandbox, link):
    pair = PAIRS[link](sandbox)
    server, client = Puppet(pair.server), Puppet(pair.client)
    assert client.write(client.connect(server)[0], count=20) == 0

    def turns():
        return [file.read_text() for one in (server, client)
                for file in Path(f"/proc/{one.pid}/task").glob("*/schedstat")]

    def sleeps_through_a_second():
        before = turns()
        time.sleep(1)
        return turns() == before
    wait_until(sleeps_through_a_second, "both sleep")


def with_own_dev_shm(sandbox, size):
    """A host whose /dev/shm is as small as a container's."""
    side = one_host_pair(sandbox).server
    side.host = sandbox.with_own_mounts(side.host)
    side.host.configure("mount", "-t", "tmpfs", "-o", f"size={size},mode=1777", "shm", "/dev/shm")
    return side


def test_eight_processes_work_with_a_containers_dev_shm(sandbox):
    side = with_own_dev_shm(sandbox, "64m")
    puppets = [Puppet(side) for _ in range(8)]
    qps = {puppet: [] for puppet in puppets}
    for index, one in enumerate(puppets):
        for other in puppets[:index]:
            for puppet, qp in zip((one, other), one.connect(other)):
                qps[puppet].append(qp)
    for puppet in puppets:
        puppet.start_writing(*qps[puppet], count=7 * 32)
    assert {puppet.outcome().status for puppet in puppets} == {0}


def test_a_full_dev_shm_is_an_error_that_says_so(sandbox):
    side = with_own_dev_shm(sandbox, "64k")
    running = Puppet(side)
    running.ask("heap")
    side.host.start_as_admin("sh", "-c", "cat /dev/zero >/dev/shm/filler").wait()
    late = side.with_flags("--fabric", "late").start("bin/puppet")
    assert late.wait() == 1
    assert "QP registry in /dev/shm: No space left on device" in late.stderr
    assert side.host.configure("ls", "/dev/shm").count("late") == 0

    side.host.configure("rm", "/dev/shm/filler")
    assert running.write(running.connect(running)[0]) == 0


@contextmanager
def shortage(host, puppet, kind, spare):
    """The process gets only `spare` more descriptors, or bytes of address space."""
    def prlimit(*words):
        return host.start("prlimit", "--pid", puppet.pid, *words).finish().stdout.strip()

    if kind == "nofile":
        end = 1 + max(map(int, os.listdir(f"/proc/{puppet.pid}/fd")))
        assert puppet.ask("fill", end) == ["done"]
        limit = end + spare
    else:
        pages = int(Path(f"/proc/{puppet.pid}/statm").read_text().split()[0])
        limit = pages * resource.getpagesize() + spare
    before = prlimit(f"--{kind}", "--output=SOFT", "--noheadings")
    prlimit(f"--{kind}={limit}:")
    yield
    prlimit(f"--{kind}={before}:")


SHORTAGES = [("nofile", 0, errno.EMFILE, "Too many open files; raise the limit"),
             ("nofile", 1, errno.EMFILE, "Too many open files; raise the limit"),
             ("as", 0, errno.ENOMEM, "annot allocate memory")]


@pytest.mark.parametrize("kind, spare, code, cause", SHORTAGES)
def test_a_verb_that_runs_out_names_the_cause(sandbox, kind, spare, code, cause):
    pair = one_host_pair(sandbox)
    server, client = Puppet(pair.server), Puppet(pair.client)
    (qp, _), (_, address) = client.ask("open"), server.ask("open")
    with shortage(sandbox.here, client, kind, spare):
        assert client.ask("connect", qp, address, 14) == ["error", str(code)]
    assert cause in client.job.stderr
    assert client.write(client.connect(server)[0]) == 0


@pytest.mark.parametrize("kind, spare, code, cause", SHORTAGES)
def test_a_receiver_that_runs_out_says_so_and_no_peer_hangs(sandbox, kind, spare, code, cause):
    pair = one_host_pair(sandbox)
    server, client = Puppet(pair.server), Puppet(pair.client)
    (ours, our_address), (theirs, their_address) = client.ask("open"), server.ask("open")
    assert server.ask("connect", theirs, our_address, 10) == ["done"]
    with shortage(sandbox.here, server, kind, spare):
        assert client.ask("connect", ours, their_address, 10) == ["done"]
        assert client.write(ours) == RETRY_EXCEEDED
    assert cause in server.job.stderr
    assert client.write(client.connect(server)[0]) == 0
