"""Stock perftest on verbena."""

from figure import Figure, Measure
from testbed.links import MakePair
from testbed.perftest import perftest
from testbed.sandbox import Sandbox, Word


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
