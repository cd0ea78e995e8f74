"""Programs that block, share cores and have many peers."""

import os

import pytest

from testbed.jobs import wait_until
from testbed.links import shm_pair
from testbed.puppet import Puppet
from testbed.sandbox import MissingPrivilege


def test_a_local_peer_costs_one_descriptor(sandbox):
    pair = shm_pair(sandbox)
    server = Puppet(pair.server)

    def add_client():
        client = Puppet(pair.client)
        for _ in range(5):  # More than there are lanes.
            ours, theirs = client.connect(server)
            assert (client.write(ours), server.write(theirs)) == (0, 0)
        return client

    def descriptors():
        return len(os.listdir(f"/proc/{server.pid}/fd"))

    server.ask("open")
    alone = descriptors()
    clients = [add_client() for _ in range(6)]
    wait_until(lambda: descriptors() == alone + len(clients), "one socket is left for each")
    for client in clients:
        client.job.kill()
    wait_until(lambda: descriptors() == alone, "those are closed too")


@pytest.mark.parametrize("flags", [["-e"], []], ids=["events", "polling"])
def test_both_ends_share_one_core(pair, flags):
    core = min(os.sched_getaffinity(0))
    output = pair.run("taskset", "-c", core, "ibv_rc_pingpong", "-g", 1, "-p", "{port}", "-c",
                      *flags)
    assert "1000 iters" in output


@pytest.mark.uninstrumented
@pytest.mark.parametrize("cores", [1, 2])
def test_a_write_lands_under_a_real_time_thread_and_within_the_first_affinity(sandbox, cores):
    if sandbox.here.start_as_admin("chrt", "--fifo", 11, "true").wait() != 0:
        raise MissingPrivilege("cannot make a thread real-time")
    first = sorted(os.sched_getaffinity(0))[:cores]
    job = sandbox.here.start_as_admin("taskset", "-c", ",".join(map(str, first)), *sandbox.launcher,
                                      "run", "--", "bin/habits", "spin-in-real-time")
    assert job.finish().stdout.split() == ["1", str(len(first))]
