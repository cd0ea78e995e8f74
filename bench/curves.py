"""Latency and bandwidth against the size of a message, for each link and peer."""

import sys
from collections.abc import Callable
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure as Plot

import ours
import peers
from figure import Measure, take
from testbed.links import PAIRS, udp_pair

SIZES = {8: "8 B", 512: "512 B", 4 << 10: "4 KiB", 32 << 10: "32 KiB", 256 << 10: "256 KiB",
         1 << 20: "1 MiB"}
LARGEST_DATAGRAM = 65507

Curves = dict[str, dict[int, float]]
MeasureAt = Callable[[int], Measure | None]


def count_for(size: int, most: int) -> int:
    return min(most, (1 << 30) // size)


def on_each_link(measure: Callable[..., Measure], operation: str,
                 most: int) -> dict[str, MeasureAt]:
    def on(link: str) -> MeasureAt:
        return lambda size: measure(PAIRS[link], operation, size, count_for(size, most))
    return {f"verbena {link}": on(link) for link in PAIRS}


PLOTS: dict[str, tuple[str, dict[str, MeasureAt]]] = {
    "latency": ("SEND, half a round trip, in microseconds", {
        **on_each_link(ours.latency, "send", 5_000),
        "UCX shm": lambda size: peers.ucx_latency(size, count_for(size, 5_000)),
        "sockperf udp": lambda size: (peers.udp_latency(udp_pair, size)
                                      if size <= LARGEST_DATAGRAM else None),
    }),
    "bandwidth": ("WRITE, in Gbit/s", {
        **on_each_link(ours.bandwidth, "write", 100_000),
        "UCX shm": lambda size: peers.ucx_bandwidth(size, count_for(size, 500_000)),
        "iperf3 TCP, beside udp": lambda size: peers.tcp_bandwidth(udp_pair, size),
        "testpmd dpdk": lambda size: peers.testpmd_bandwidth(size) if size <= 4096 else None,
    }),
}


def draw(curves: Curves, title: str, file: Path) -> None:
    colours = {"shm": "tab:blue", "udp": "tab:orange", "dpdk": "tab:green"}
    plot = Plot(figsize=(6.4, 4), layout="tight")
    axes = plot.subplots()
    for name, points in curves.items():
        axes.loglog(list(points), list(points.values()), "o-" if "verbena" in name else ".--",
                    label=name, color=colours[name.split()[-1]])
    axes.set_xticks(list(SIZES), list(SIZES.values()))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_title(title)
    axes.grid()
    axes.legend()
    with rc_context({"svg.fonttype": "none"}):
        plot.savefig(file, metadata={"Date": None, "Creator": None})


def report(build: Path, output: Path) -> dict[str, Curves]:
    """Measures and plots every curve. Each point is a single run."""
    results: dict[str, Curves] = {}
    for plot, (title, measures) in PLOTS.items():
        curves = results[plot] = {}
        for name, measure_at in measures.items():
            print(f"{plot} of {name}", file=sys.stderr)
            curves[name] = {size: take(measure, build).value
                            for size in SIZES if (measure := measure_at(size))}
        draw(curves, title, output / f"{plot}.svg")
    return results
