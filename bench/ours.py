"""Stock perftest on verbena, and our own programs where perftest has no such test."""

import math
from collections.abc import Callable

from figure import Figure, Measure
from testbed.links import CLIENT_IP, SERVER_IP, VETH, MakePair, Side, dpdk_flags, udp_pair
from testbed.perftest import perftest
from testbed.sandbox import Sandbox, Word

SINK_MAC = "02:00:00:00:00:99"


def bandwidth(make_pair: MakePair, operation: str, size: int, count: int) -> Measure:
    """Measures bandwidth, in Gbit/s."""
    return lambda sandbox: Figure(
        perftest(make_pair(sandbox), f"ib_{operation}_bw", "-s", size, "-n", count, "-N").value)


def message_rate(make_pair: MakePair, operation: str, *arguments: Word) -> Measure:
    """Measures the message rate, in millions a second."""
    return lambda sandbox: Figure(
        perftest(make_pair(sandbox), f"ib_{operation}_bw", *arguments).messages)


def latency(make_pair: MakePair, operation: str, size: int, count: int, *more: Word) -> Measure:
    """Measures half a round trip, in microseconds."""
    def measure(sandbox: Sandbox) -> Figure:
        result = perftest(make_pair(sandbox), f"ib_{operation}_lat", "-s", size, "-n", count,
                          *more)
        return Figure(result.value, result.p99)
    return measure


def threads(count: int) -> Measure:
    """Measures the total message rate of `count` threads, in millions a second."""
    return lambda sandbox: Figure(
        float(sandbox.run_verbena("run", "--", "bin/threads", count).finish().stdout))


def tail_latency(latency: Measure) -> Measure:
    """Gives the 99th percentile in place of the median."""
    return lambda sandbox: Figure(latency(sandbox).p99 or math.nan)


def packet_cost(direction: str, code: str) -> Measure:
    """Measures the nanoseconds to "send" or "receive" a packet, for "verbena" or the "floor"."""
    return lambda sandbox: Figure(float(
        sandbox.here.start("bin/packet_cost", code).finish().stdout.split()[direction != "send"]))


def null_port(sandbox: Sandbox) -> Side:
    return Side(sandbox.here, "sender", [*dpdk_flags("null", "net_null,no-rx=1", CLIENT_IP),
                                         "--mtu", "9000", "--peer-mac", SINK_MAC])


def dropping_veth(sandbox: Sandbox) -> Side:
    """The far end drops each frame, since it is for another MAC address."""
    side = udp_pair(sandbox).client
    side.host.configure("ip", "neigh", "add", SERVER_IP, "lladdr", SINK_MAC, "dev", VETH)
    return side


def senders(make_side: Callable[[Sandbox], Side], count: int) -> Measure:
    """Measures the Gbit/s that `count` threads send as UC WRITEs, and that nobody receives."""
    def measure(sandbox: Sandbox) -> Figure:
        side = make_side(sandbox)
        figure = Figure(float(side.start("bin/threads", count, SERVER_IP).finish().stdout))
        counters = side.counters()
        if counters["transport"]["abandoned_pkts"] or any(
                link["send_err"] for link in counters["links"].values()):
            raise RuntimeError(f"some packets were never sent: {counters}")
        return figure
    return measure
