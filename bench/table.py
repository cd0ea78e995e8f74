"""Each row is verbena divided by a peer: the median of interleaved pairs."""

import functools
import statistics
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import ours
import peers
from figure import Figure, Measure, take
from testbed.links import dpdk_pair, shm_pair, udp_pair

LARGE = 64 << 10
udp_1500 = functools.partial(udp_pair, mtu=1500)


@dataclass
class Row:
    name: str  # It begins with the link.
    unit: str
    ours: Measure
    peer_name: str
    peer: Measure
    must: float
    goal: float

    def reaches(self, ratio: float, target: float) -> bool:
        return ratio <= target if self.unit == "us" else ratio >= target


def many_qps(count: int) -> Measure:
    return ours.message_rate(shm_pair, "write", "-s", 64, "-q", count, "-D", 3)


ROWS = [
    Row("shm-send-lat", "us", ours.latency(shm_pair, "send", 8, 500_000),
        "UCX tag_lat", peers.ucx_latency(8, 1_000_000), 2, 1),
    *(Row(f"shm-{operation}-bw", "Gbit/s", ours.bandwidth(shm_pair, operation, LARGE, 200_000),
          "UCX tag_bw", peers.ucx_bandwidth(LARGE, 100_000), 1.2, 2)
      for operation in ("write", "read", "send")),
    Row("shm-send-rate", "M/s", ours.message_rate(shm_pair, "send", "-s", 8, "-n", 5_000_000, "-N"),
        "UCX tag_bw", peers.ucx_message_rate(8, 10_000_000), 0.6, 1.2),
    Row("shm-write-lat", "us", ours.latency(shm_pair, "write", 8, 200_000),
        "sockperf UDP", peers.udp_latency(shm_pair, 8), 1, 0.25),
    Row("udp-write-bw", "Gbit/s", ours.bandwidth(udp_pair, "write", LARGE, 60_000),
        "iperf3 TCP", peers.tcp_bandwidth(udp_pair), 1, 2),
    Row("udp-write-bw-1500", "Gbit/s", ours.bandwidth(udp_1500, "write", LARGE, 50_000),
        "iperf3 TCP", peers.tcp_bandwidth(udp_1500), 0.7, 1.2),
    Row("udp-send-lat", "us", ours.latency(udp_pair, "send", 8, 100_000),
        "sockperf UDP", peers.udp_latency(udp_pair, 8), 2.2, 1.3),
    Row("dpdk-write-bw", "Gbit/s", ours.bandwidth(dpdk_pair, "write", LARGE, 100_000),
        "testpmd", peers.testpmd_bandwidth(4096), 0.5, 0.8),
    Row("dpdk-send-lat", "us", ours.latency(dpdk_pair, "send", 8, 300_000),
        "our UDP link", ours.latency(udp_pair, "send", 8, 100_000), 0.3, 0.1),
    Row("shm-1024-qps", "M/s", many_qps(1024), "one QP", many_qps(1), 0.6, 0.9),
    Row("shm-two-threads", "M/s", ours.threads(2), "one thread", ours.threads(1), 1.6, 1.9),
]


def median_of(figures: list[Figure]) -> Figure:
    tails = [figure.p99 for figure in figures if figure.p99 is not None]
    return Figure(statistics.median(figure.value for figure in figures),
                  statistics.median(tails) if tails else None,
                  statistics.median(figure.cores for figure in figures))


def run_row(row: Row, build: Path, pairs: int) -> dict[str, Any]:
    samples = []
    for number in range(1, pairs + 1):
        one, other = take(row.ours, build), take(row.peer, build)
        samples.append((one, other))
        print(f"{row.name} {number}/{pairs}: {one.value:.3g} and {other.value:.3g} {row.unit}",
              file=sys.stderr)
    ratios = [one.value / other.value for one, other in samples]
    ratio = statistics.median(ratios)
    return {"name": row.name, "unit": row.unit, "peer_name": row.peer_name,
            "verbena": asdict(median_of([one for one, _ in samples])),
            "peer": asdict(median_of([other for _, other in samples])),
            "ratio": ratio, "ratios": ratios, "must": row.must, "goal": row.goal,
            "reaches": next((name for name, target in [("goal", row.goal), ("must", row.must)]
                             if row.reaches(ratio, target)), "neither")}


def print_table(results: list[dict[str, Any]]) -> None:
    def columns(figure: dict[str, Any]) -> str:
        tail = "" if figure["p99"] is None else f"{figure['p99']:.3g}"
        return f"{figure['value']:>7.3g} {tail:>6} {figure['cores']:>5.1f}"

    print(f"\n{'':<24} verbena    p99 cores  {'':<12}    peer    p99 cores"
          "  ratio  range      must  goal  reaches")
    for row in results:
        print(f"{row['name']:<17} {row['unit']:<6} {columns(row['verbena'])}"
              f"  {row['peer_name']:<12} {columns(row['peer'])}  {row['ratio']:>5.2f}"
              f"  {min(row['ratios']):.2f}-{max(row['ratios']):.2f}"
              f" {row['must']:>5} {row['goal']:>5}  {row['reaches']}")
