"""Programs that run unchanged on verbena and on TCP, and the conditions that they run under."""

import os

from figure import Figure, Measure
from testbed.links import MakePair, one_host_pair
from testbed.sandbox import Sandbox


def request_response(make_pair: MakePair, transport: str, connections: int) -> Measure:
    """Measures thousands of requests a second."""
    return lambda sandbox: Figure(float(
        make_pair(sandbox).run("bin/request_response", transport, connections, 1, "{port}")))


def all_reduce(transport: str) -> Measure:
    """Times an all-reduce of eight ranks, in microseconds. Only on TCP are the ranks told to yield
    when idle."""
    def measure(sandbox: Sandbox) -> Figure:
        if transport == "tcp":
            options, launcher = "mpi_yield_when_idle 1, pml ob1, btl tcp,self", []
        else:
            options = ("mpi_yield_when_idle 0, pml ucx, btl self, pml_ucx_tls any, "
                       "pml_ucx_devices any")
            launcher = [str(sandbox.verbena), "run", "--"]
        words = [word for one in options.split(", ") for word in ("--mca", *one.split())]
        job = one_host_pair(sandbox).server.host.start(
            "mpirun", "--allow-run-as-root", "-np", 8, "--oversubscribe", "--bind-to", "none",
            *words, *launcher, "bin/all_reduce",
            env={"TMPDIR": str(sandbox.folder), "UCX_TLS": "rc_v,ud_v,self"})
        return Figure(float(job.finish().stdout))
    return measure


def on_one_core(measure: Measure) -> Measure:
    """Pins a measurement to one core. Each run has its own thread, and the processes that the
    thread starts inherit its affinity."""
    def pinned(sandbox: Sandbox) -> Figure:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        return measure(sandbox)
    return pinned


def beside_a_busy_process(measure: Measure) -> Measure:
    def crowded(sandbox: Sandbox) -> Figure:
        sandbox.here.start("prlimit", "--cpu=600", "sha256sum", "/dev/zero")
        return measure(sandbox)
    return crowded
